import numpy as np
import pytest
import torch

from foreshock.durations import SECOND
from foreshock.feedback import Feedback
from foreshock.models.contract import FitOptions
from foreshock.models.lantern.encoders import Attention, Recurrent
from foreshock.models.lantern.fitting import Lessons
from foreshock.models.lantern.generator import Generator, Shape
from foreshock.models.lantern.imitation import adversary, matcher, policy_loss
from foreshock.models.lantern.parents import Parentage
from foreshock.models.neural.devices import training_on
from tests.models.lantern.references import cascade_log, random_network

LOG = cascade_log(random_network(30), 500, length=4)


def imitate(encoder, critic, likelihood_steps=0):
    """The held-out gain, and what the user was told. Untrained, the generator's waits are far too long."""
    notes, rng = [], np.random.default_rng(0)
    options = FitOptions(feedback=Feedback(lambda *_: None, notes.append))
    with training_on(torch.device("cpu"), 0):
        generator = Generator(Shape(4, 3, 30, 5 * SECOND, 1e-6, -80.0), encoder)
        lessons = Lessons(Parentage.of(LOG, 4, options), generator, np.arange(30), rng)
        if likelihood_steps:
            lessons.by_likelihood(likelihood_steps, 0.02, options)
        before = lessons.held_out_loss()
        lessons.by_imitation(50, critic(generator), options)
        return before - lessons.held_out_loss(), " ".join(notes)


@pytest.mark.parametrize("encoder, critic", [(Attention, adversary), (Recurrent, adversary), (Attention, matcher)])
def test_imitation_alone_makes_real_cascades_likelier(encoder, critic):
    gain, told = imitate(encoder, critic)
    assert gain > 0.02 and "Kept" in told


def test_imitation_that_does_harm_is_discarded():
    def contrary(generator):
        return lambda rollout, *_: -(rollout.elapsed.log1p() - 3).square()

    assert imitate(Attention, contrary, likelihood_steps=100) == (0, "")


def test_a_reward_is_credited_to_the_earlier_steps_of_its_own_cascade():
    log_chances = torch.zeros(6, requires_grad=True)
    policy_loss(log_chances, torch.tensor([0.0, 0, 0, 0, 1, -1]), [2, 2, 2]).backward()
    torch.testing.assert_close(-6 * log_chances.grad, 0.99**2 * torch.tensor([1.0, -1] * 3))
