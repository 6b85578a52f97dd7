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


PARTS = """
from typing import NamedTuple

from foreshock.basics.compiled import step

FACTOR = {factor}

@step
def scaled(value):
    return value * FACTOR

class Adder(NamedTuple):
    amount: int

    @step
    def apply(self, value):
        return value {sign} self.amount

class Halver(NamedTuple):
    half: float

    @step
    def apply(self, value):
        return value * self.half
"""
WHOLE = """
import numpy as np
from parts import Adder, Halver, scaled

from foreshock.basics.compiled import for_each, kernel, step

@step
def note(result, place, results):
    results[place] = result

apply_all = for_each("apply", note)

@kernel
def run(parts, value, results):
    apply_all(parts, scaled(value), results)

run((Adder(1), Halver(0.5), Adder(5)), 10, results := np.zeros(3))
print(*results, len(run.stats.cache_hits))
"""


def test_a_stored_kernel_follows_the_steps_and_constants_of_other_files(tmp_path):
    def run(factor, sign):
        (tmp_path / "parts.py").write_text(PARTS.format(factor=factor, sign=sign))
        return [float(word) for word in subprocess.check_output([sys.executable, "-B", script], text=True).split()]

    (script := tmp_path / "whole.py").write_text(WHOLE)
    assert run(2, "+") == [21, 10, 25, 0]
    assert run(2, "+") == [21, 10, 25, 1]
    assert run(3, "+") == [31, 15, 35, 0]
    assert run(3, "-") == [29, 15, 25, 0]
    assert run(2, "+")[:3] == [21, 10, 25]
