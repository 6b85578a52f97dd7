import numpy as np
import pytest
import torch

from foreshock.models.lantern.time_head import OUTPUTS, WaitDistribution


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stopping", [-80.0, 0.0, 40.0])
def test_waits_invert_the_integral_up_to_the_chance_of_stopping(stopping):
    timing = WaitDistribution.of(torch.zeros(1, OUTPUTS, dtype=torch.float64), 1e-3, stopping)
    most = -float(timing.log_stopping)
    early, late, never = timing.waits(most * np.array([[0.01, 0.2, 1.01]]))[0]
    reached = [float(timing.integral(torch.tensor([wait]))) / most for wait in (early, late)]
    assert reached == pytest.approx([0.01, 0.2], rel=1e-5) and never == np.inf
