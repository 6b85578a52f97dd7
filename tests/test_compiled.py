import os
import subprocess
import sys

import pytest

from foreshock.basics.numba_shortcuts import ARE_SAFE

KERNELS = """
import sys

import numpy as np

from foreshock.basics.compiled import compiled, step

@step
def clipped(value):
    if value < 0:
        raise ValueError("negative")
    return min(value, 5)

@compiled
def inner(values):
    result = np.zeros(len(values), np.int64)
    for index in range(len(values)):
        result[index] = clipped(values[index])
    return result

@compiled
def outer(values):
    return inner(values)[-1] + clipped(1)

assert inner(np.array([3, 9])).tolist() == [3, 5]
try:
    inner(np.array([-1]))
except ValueError as error:
    print(error, len(inner.stats.cache_hits), "scipy.linalg" in sys.modules)
if sys.argv[1:]:
    print(outer(np.array([3, 9])))
"""


def test_a_stored_kernel_loads_without_the_compiler_and_can_be_part_of_a_new_one(tmp_path):
    if not ARE_SAFE:
        assert "CI" not in os.environ, "check numba_shortcuts.py against this release of numba"
        pytest.skip("this release of numba goes the ordinary way")
    (script := tmp_path / "kernels.py").write_text(KERNELS)
    first, second = (subprocess.check_output([sys.executable, script, *more], text=True) for more in ([], ["outer"]))
    assert first.split() == ["negative", "0", "True"]
    assert second.split() == ["negative", "1", "False", "6"]


RACE = """
import sys

from foreshock.basics.compiled import compiled

@compiled
def half(value):
    return value // 2

if sys.argv[1:]:
    half(3)
    # As for a process that read the index just before another wrote it, and whose own index is then overwritten.
    files = half._cache._cache_file
    files._load_index, files._save_index = dict, lambda index: None
    half(3.0)
else:
    print(half(3), len(half.stats.cache_hits))
"""


@pytest.mark.skipif(not ARE_SAFE, reason="this release of numba goes the ordinary way")
def test_processes_that_store_a_kernel_for_different_types_at_once_do_not_mix_them_up(tmp_path):
    (script := tmp_path / "race.py").write_text(RACE)
    subprocess.check_call([sys.executable, script, "store"])
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["1", "1"]
