import pytest

from tests.machines import ASKED, machine_events
from tests.streaming import fit_on


@pytest.fixture(scope="session")
def machine_model():
    return fit_on(machine_events(seed=1), "poisson", **ASKED)
