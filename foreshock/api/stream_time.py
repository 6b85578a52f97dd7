"""How far the events fed to a monitor have got in time. A wrong date must not make all that follow it late."""

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import NEVER

_WITNESSES, _LATEST = 3, 5
_MOST_STRAYS = 0.05


class StreamTime:
    """A gap up to `reach` is believed at once, and a longer one when enough of the latest events lie beyond it.

    The reach grows to twice a gap that has been believed a few times, such as a night's.
    """

    def __init__(self, reach: int) -> None:
        self.latest = NEVER
        self.doubted: Ints = np.zeros(0, np.int64)
        """The times after `latest`, sorted."""
        self._reach, self._recent, self._longest_gaps = reach, self.doubted, np.zeros(_WITNESSES)

    def see(self, times: Ints) -> None:
        """Take in a batch's times, which are sorted."""
        self._recent = np.r_[self._recent, times][-max(len(times), _LATEST) :]
        witnesses = max(_WITNESSES, int(_MOST_STRAYS * len(times)) + 1)
        attested = int(np.sort(self._recent)[-witnesses]) if len(self._recent) >= witnesses else NEVER
        self.doubted = np.sort(np.r_[self.doubted, times])
        passed = self.doubted[(self.doubted > self.latest) & (self.doubted <= attested)]
        gaps = np.diff((passed if self.latest == NEVER else np.r_[self.latest, passed]).astype(np.float64))
        self._longest_gaps = np.sort(np.r_[self._longest_gaps, gaps])[-_WITNESSES:]
        self._reach = max(self._reach, 2 * int(self._longest_gaps[0]))
        self.believe(attested)

    def believe(self, time: int) -> None:
        """Move on to this time, and from there as far as the events follow each other within reach."""
        self.latest = max(self.latest, time)
        ahead = np.r_[self.latest, self.doubted[self.doubted > self.latest]]
        near = int(np.argmax(np.r_[np.diff(ahead.astype(np.float64)) > self._reach, True]))
        self.latest, self.doubted = int(ahead[near]), ahead[near + 1 :]
