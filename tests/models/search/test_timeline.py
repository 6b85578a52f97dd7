from dataclasses import replace

import numpy as np
import pytest

from foreshock.models.contract import FitOptions
from foreshock.models.rules.pgem import learn_windows
from foreshock.models.search.search import LabelSearch, Search
from tests.logs import to_log


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Berlin"])
def test_skipping_quiet_weeks_changes_no_tally(timezone):
    rng, events = np.random.default_rng(0), []
    for key in range(150):
        for day in rng.integers(19_000, 19_700, 3).tolist():
            later = day + int(rng.integers(1, 40))
            events += [
                (f"k{key}", label, d * 86_400 + int(rng.integers(36_000, 43_200)))
                for label, d in [("a", day), ("b", later)]
            ]
    search = Search(replace(to_log(events), dated=True), FitOptions(timezone=timezone))
    rule = LabelSearch(search, 1).learn(learn_windows)
    walked, skipped = (search.trace(1, rule.tree, rule.tallies.shape[1], kept=kept).tallies for kept in (True, False))
    assert walked.shape[1] > 2
    np.testing.assert_allclose(skipped, walked, rtol=1e-9)
