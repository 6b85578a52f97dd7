"""From a log to trained weights: how long to train, on what, and what an earlier network can pass on."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foreshock.models.contract import FitOptions
from foreshock.models.log import EventLog
from foreshock.models.neural.chunks import Chunks
from foreshock.models.neural.network import Network
from foreshock.models.neural.training import TrainingSchedule, train

Losses = Callable[[Chunks, np.random.Generator, bool], Iterator[Tensor]]

_HELD_OUT = 0.1
_VALIDATION_EVENTS = 20_000
_DEFAULT_EPOCHS = 30
_DEFAULT_STEPS = (600, 1200)
"""The least and the most: a small log needs more epochs, and a large one must not take hours."""
_WARM_SHARE = 0.2
"""Of the steps, when training starts from an earlier network's weights."""


class TrainingOptions(NamedTuple):
    epochs: int | None
    batch_events: int | None
    learning_rate: float
    warm: bool


def fit_network(
    network: Network,
    losses: Losses,
    log: EventLog,
    training: TrainingOptions,
    device: torch.device,
    options: FitOptions,
) -> Chunks:
    """Train until held-out events stop improving, then briefly on those too. Gives the chunks learned from.

    What `split` holds out at a small share, it also holds out at a larger one. So those events are
    new even to a network that was first fitted on the early part of a larger split.
    """
    started, rng = time.monotonic(), np.random.default_rng(options.seed)
    batch_events = training.batch_events or int(np.clip(log.scored.sum() // 32, 256, 2048))
    early, late = log.split(_HELD_OUT)
    if not (early.scored.any() and late.scored.any()):
        early = late = log
    learned, held_out = (Chunks(part, network, device, batch_events) for part in (early, late))
    validation = held_out.sample(_VALIDATION_EVENTS, rng)

    def validate() -> float:
        fit = torch.stack([network.log_likelihood(held_out.encode(b), b.waits) for b in validation]).sum()
        return float(network.penalty(learned.counts) * sum(len(b.waits.labels) for b in validation) - fit)

    schedule = _schedule(len(learned.epoch(rng)), training)
    train(network, losses(learned, rng, training.warm), validate, schedule, options.within(0.85, started))
    # Without this, the latest events would teach nothing, and after a change they are those that matter.
    old, new = losses(learned, rng, True), losses(held_out, rng, True)
    steps = min(4 * len(validation), schedule.rounds * schedule.steps // 4)
    finish = TrainingSchedule(1, steps, schedule.learning_rate / 4, stage="Finishing training")
    train(network, (next(source) for source in cycle([new, old, old])), None, finish, options.within(0.95, started))
    return learned


def _schedule(epoch_steps: int, training: TrainingOptions) -> TrainingSchedule:
    if training.epochs is None:
        steps = int(np.clip(_DEFAULT_EPOCHS * epoch_steps, *_DEFAULT_STEPS))
    else:
        steps = training.epochs * epoch_steps
    if training.warm:
        steps = math.ceil(_WARM_SHARE * steps)
    rounds = -(-steps // int(np.clip(epoch_steps, 20, 50)))
    return TrainingSchedule(rounds, -(-steps // rounds), training.learning_rate / (2 if training.warm else 1))


@torch.no_grad()
def copy_weights(network: Network, names: tuple[str, ...], earlier: Network, earlier_names: tuple[str, ...]) -> None:
    """Copy an earlier network's parameters, matching labels by name. New labels keep their fresh ones."""
    codes = {name: code for code, name in enumerate(earlier_names)}
    here = torch.tensor([code for code, name in enumerate(names) if name in codes], dtype=torch.int64)
    there = torch.tensor([codes[name] for name in names if name in codes], dtype=torch.int64)
    # An axis is for labels if it grows with them.
    larger = type(network)(replace(network.spec, labels=len(names) + 1))
    for ours, theirs, grown in zip(network.parameters(), earlier.parameters(), larger.parameters(), strict=True):
        by_label = [size != other for size, other in zip(ours.shape, grown.shape, strict=True)]
        into, out_of = (
            torch.meshgrid(
                [
                    shared if labelled else torch.arange(size)
                    for size, labelled in zip(ours.shape, by_label, strict=True)
                ],
                indexing="ij",
            )
            for shared in (here, there)
        )
        ours[into] = theirs[out_of].to(ours.dtype)
