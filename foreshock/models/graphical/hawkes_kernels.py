"""The Hawkes process with a learned shape for each edge."""

from foreshock.models.graphical.hawkes import Hawkes


class HawkesKernels(Hawkes):
    """Each edge is a mixture of gamma densities, so it can rise late, peak twice or stop abruptly.

    Cost: up to twelve floats of state for each (cause, scale) in use, and a fit several times slower.
    Weakness: as `Hawkes`, and no peak is narrower than about a third of its delay.
    """

    name = "hawkes-kernels"
    stages = (0, 1, 3, 5, 7, 9, 11)
