"""The one training loop: AdamW on a cosine schedule, with averaged weights and early stopping."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_, parameters_to_vector

from foreshock.models.contract import FitOptions

_WARM_UP_STEPS = 10


@dataclass(frozen=True)
class TrainingSchedule:
    rounds: int
    """At most. Held-out data is judged after each."""
    steps: int
    """In a round."""
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    """On matrices; biases and other vectors are left free."""
    patience: int = 6
    """Rounds without a better held-out loss before training stops."""
    stage: str = "Training"


def train(
    network: nn.Module,
    losses: Iterator[Tensor],
    validate: Callable[[], float] | None,
    schedule: TrainingSchedule,
    options: FitOptions,
) -> None:
    """Minimise `losses`, which computes one minibatch's loss whenever it is asked, without end.

    `validate` gives the held-out loss, and is the only place where the host waits for the device.
    The network is left with the best weights judged, which may be those that it came with; without
    a judge, with the last. The clock matters only under `options.time_budget`.
    """
    parameters = list(network.parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in parameters if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    started, steps = time.monotonic(), schedule.rounds * schedule.steps
    average = _snapshot(parameters)
    best, best_loss, stale = average.clone(), _validation_loss(network, average, validate), 0
    for step in range(1, steps + 1):
        done = (step - 1) / steps
        if options.time_budget is not None:
            done = min(max(done, (time.monotonic() - started) / max(options.time_budget, 1e-9)), 1)
        options.feedback.progress(schedule.stage, done)
        for group in optimizer.param_groups:
            group["lr"] = schedule.learning_rate * min(step / _WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * done)) / 2
        optimizer.zero_grad()
        torch.autograd.backward(next(losses))
        clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        # The average spans about the latest tenth of the steps so far.
        average.lerp_(_snapshot(parameters), 10 / (step + 9))
        if step % schedule.steps == 0 or done == 1:
            loss = _validation_loss(network, average, validate)
            stale += 1
            if loss < best_loss or (validate is None and bool(average.isfinite().all())):
                best, best_loss, stale = average.clone(), loss, 0
            if stale >= schedule.patience or done == 1:
                break
    _restore(parameters, best)
    network.eval()
    options.feedback.progress(schedule.stage, 1.0)


@torch.no_grad()
def _validation_loss(network: nn.Module, weights: Tensor, validate: Callable[[], float] | None) -> float:
    """The held-out loss with these weights. The network is left as it was, and ready to train."""
    loss = math.inf
    if validate is not None:
        parameters = list(network.parameters())
        current = _snapshot(parameters)
        _restore(parameters, weights)
        network.eval()
        loss = validate()
        _restore(parameters, current)
    network.train()
    return loss if math.isfinite(loss) else math.inf


@torch.no_grad()
def _snapshot(parameters: Sequence[Tensor]) -> Tensor:
    return parameters_to_vector(parameters)


@torch.no_grad()
def _restore(parameters: Sequence[Tensor], weights: Tensor) -> None:
    """In place, because cuDNN keeps a recurrent layer's parameters in one block of memory."""
    for parameter, values in zip(parameters, weights.split_with_sizes([p.numel() for p in parameters]), strict=True):
        parameter.copy_(values.view_as(parameter))
