"""Imitation: the generator continues real sources, and a policy gradient moves it towards what a critic rewards."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from foreshock.models.lantern.cascades import CascadeBatch
from foreshock.models.lantern.encoders import WIDTH, EventWindows, Perceptron
from foreshock.models.lantern.generator import Generator
from foreshock.models.lantern.leaves import Leaves
from foreshock.models.lantern.markers import NO_MARKER, MarkerTables

_DISCOUNT = 0.99
_ENTROPY = 0.001
_DISCRIMINATOR_RATE = 0.005


class Rollout(NamedTuple):
    """Generated cascades, with the sources, lengths and packing of the real ones."""

    windows: EventWindows
    elapsed: Tensor
    log_chances: Tensor
    """Of each event's marker and wait under the generator; 0 for a source."""


Reward = Callable[[Rollout, CascadeBatch, MarkerTables], Tensor]
"""Gives the reward for each generated event."""


class Discriminator(nn.Module):
    """Tells real cascades from generated ones, event by event, with an encoder of its own."""

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self._embed = generator.embed
        self.encoder = type(generator.encoder)()
        self.link = nn.Linear(1, WIDTH)
        self.head = Perceptron(1)

    def forward(self, windows: EventWindows, sizes: list[int], markers: MarkerTables) -> Tensor:
        """The log-odds that each event is real."""
        with torch.no_grad():
            vectors = self._embed(windows, markers)
        # Rare markers all look alike, so it is also told how strongly each earlier event causes the latest.
        linked = markers.candidates[windows.markers] == windows.markers[:, :1, None]
        links = (markers.children[windows.markers] * linked).sum(-1, keepdim=True).log1p()
        hidden = self.encoder(vectors + self.link(links), windows, sizes, vectors.new_zeros(sizes[0], WIDTH))
        odds: Tensor = self.head(hidden)[:, 0]
        return odds


def discriminator_reward(generator: Generator) -> Reward:
    """A discriminator that takes a step whenever it is asked. The reward is -log(1 - its chance of real)."""
    discriminator = Discriminator(generator).to(generator.edge_terms.device)
    optimizer = torch.optim.Adam(discriminator.parameters(), _DISCRIMINATOR_RATE, betas=(0.9, 0.99), fused=True)

    def reward(rollout: Rollout, real: CascadeBatch, markers: MarkerTables) -> Tensor:
        rewards = softplus(discriminator(rollout.windows, real.sizes, markers))
        missed = softplus(-discriminator(real.windows, real.sizes, markers))
        optimizer.zero_grad()
        torch.autograd.backward((rewards + missed)[real.sizes[0] :].sum() / len(rewards))
        optimizer.step()
        return rewards.detach()

    return reward


def fixed_reward(generator: Generator) -> Reward:
    """A fixed reward, for the real cascade's marker and for being near its time."""

    def reward(rollout: Rollout, real: CascadeBatch, markers: MarkerTables) -> Tensor:
        matches = rollout.windows.markers[:, 0] == real.windows.markers[:, 0]
        return matches.float() - (rollout.elapsed.log1p() - real.elapsed.log1p()).square()

    return reward


def roll_out(generator: Generator, markers: MarkerTables, real: CascadeBatch) -> Rollout:
    """Algorithm 1, from each real source."""
    windows, elapsed = (
        EventWindows(*(column[: real.sizes[0]] for column in real.windows)),
        real.elapsed[: real.sizes[0]],
    )
    hidden, leaves = elapsed.new_zeros(len(elapsed), WIDTH), None
    steps = [(*windows, elapsed, torch.zeros_like(elapsed))]
    for size in real.sizes[1:]:
        windows = EventWindows(*(column[:size] for column in windows))
        hidden, latest = generator.encode(windows, markers, [size], hidden[:size]), windows.markers[:, 0]
        branches, timing = generator.branches(hidden, windows.markers, markers), generator.timing(hidden)
        if leaves is None:
            leaves = Leaves.of_source(branches)
        else:
            leaves = leaves.first(size).grow(latest, branches, generator.shape.window)

        waits, uniforms = timing.draw(), torch.rand(3, size, device=hidden.device)
        log_density, stray = timing.arrival(waits)
        marker = leaves.draw(stray, markers, uniforms)
        background = markers.background[marker]
        log_chance = log_density + torch.lerp(leaves.chance(marker, background), background, stray).log()

        shown = torch.cat([marker[:, None], windows.markers[:, :-1]], 1)
        ages = pad(windows.ages[:, :-1] + waits[:, None], (1, 0)) * (shown != NO_MARKER)
        windows, elapsed = EventWindows(shown, ages), elapsed[:size] + waits
        steps.append((*windows, elapsed, log_chance))
    shown, ages, elapsed, log_chances = (torch.cat(column) for column in zip(*steps, strict=True))
    return Rollout(EventWindows(shown, ages), elapsed, log_chances)


def policy_loss(log_chances: Tensor, rewards: Tensor, sizes: list[int]) -> Tensor:
    """The discounted policy gradient, with an entropy bonus. Each step's baseline is its mean reward."""
    rewards = rewards - _ENTROPY * log_chances.detach()
    returns, advantages = rewards[:0], []
    for step, reward in reversed(list(enumerate(torch.split(rewards, sizes)))):
        returns = reward - reward.mean() + _DISCOUNT * pad(returns, (0, len(reward) - len(returns)))
        advantages.append(_DISCOUNT**step * returns)
    return -(log_chances * torch.cat(advantages[::-1])).mean()


def imitation_loss(generator: Generator, reward: Reward, markers: MarkerTables, real: CascadeBatch) -> Tensor:
    rollout = roll_out(generator, markers, real)
    return policy_loss(rollout.log_chances, reward(rollout, real, markers), real.sizes)
