from contextlib import closing

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock.basics.durations import FOREVER, SECOND
from foreshock.connectors.reading import Cursor, open_log
from foreshock.settings import make_settings


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    times=st.lists(st.integers(0, 9), min_size=1, max_size=40).map(sorted),
    limits=st.lists(st.integers(0, 10), max_size=20),
    start=st.integers(0, 3),
    size=st.integers(1, 6),
)
def test_batches_are_full_but_for_the_limit_and_lose_nothing(tmp_path_factory, times, limits, start, size):
    path, start = tmp_path_factory.getbasetemp() / "cursor.csv", min(start, len(times))
    pl.DataFrame({"key": "k", "label": range(len(times)), "time": times}).write_csv(path)
    with open_log([str(path)], make_settings()) as log, closing(Cursor(log, start, size)) as cursor:
        for limit in [*limits, *[10] * len(times)]:
            rows = [row for row in range(start, len(times)) if times[row] < limit][:size]
            assert cursor.take(limit * SECOND).table()["label"].to_list() == list(map(str, rows))
            start += len(rows)
            following = times[start] * SECOND if start < len(times) else FOREVER
            assert (cursor.position, cursor.next_time) == (start, following)
