"""Keeps a long-lived worker's memory level."""

import ctypes
import gc
import sys


def free_memory() -> None:
    """A shard that was given up is a few objects in cycles around large arrays, which Python is slow to notice.

    And glibc keeps what each thread has freed, unless it is asked.
    """
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
