import signal
from collections import Counter
from statistics import mean

import pytest

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.store import Store
from tests.commands import command, written
from tests.kafka.story import Story, by_id
from tests.logs import chain_events
from tests.services import wait_for

pytestmark = pytest.mark.kafka


def scored(folder):
    """How many risks and counts have been scored, and what came, by the latest checkpoints."""
    store, sums = Store(folder), Counter()
    for owner in store.list("checkpoints"):
        saved = Checkpoints(store, owner).load()
        for shard in saved.get("shards") or [saved["shard"]]:
            scorer = shard["processor"]["scorer"]
            for card in scorer["risks"]["scorecards"].values():
                sums.update(risks=card["sums"][0], followed=card["sums"][2], ranked=card["ranks"].sum())
                sums["waiting until", card["due"]] += len(card["keys"])
            for feed in (
                scorer["counts"]["keys"]["feed"],
                *([shard["stage"]["counts"]["feed"]] if shard["stage"] else []),
            ):
                for horizon, track in feed["tracks"].items():
                    sums.update({(horizon, name): track["scores"][name][1] for name in ("forecasts", "observed")})
    return sums


def test_counts_are_those_of_run_through_a_kill_and_go_on_after_resharding_as_do_risks_and_waits(site):
    keys = site.folder / "keys.csv"
    keys.write_text("key,site\n" + "".join(f"unit-{number},{'ns'[number % 2]}\n" for number in range(12)))
    options = "--count-over", "10m", "--count-over", "1h", "--key-table", keys, "--group", "site"
    options += "--target", "fire", "--horizon", "1h", "--risk-every", "10m"
    story = Story(site, events=chain_events(seconds=30_000), options=(*options, "--checkpoint-every", "1s"))
    assert story.expected
    expected = by_id(written(site.folder / "run", "counts"))

    def published_until(time, *workers):
        totals = {name for name, count in expected.items() if count["t"] <= time and count["label"] is None}
        wait_for(lambda: totals <= by_id(site.published("counts")).keys(), *workers)
        return by_id(site.published("counts"))

    first, second = story.worker(), story.worker()
    story.tell(10_000)
    published_until(9_000, first, second)
    first.process.send_signal(signal.SIGKILL)
    story.tell(20_300)
    assert published_until(19_800, second) == {name: c for name, c in expected.items() if c["t"] <= 19_800}
    wait_for(lambda: second.metric("count_forecasts_total", horizon="600", scope="keys") > 0, second)
    second.stop()

    command("reshard", "--name", site.name, "--store", site.store, "--brokers", site.broker.address, "--shards", 4)
    story.tell()
    last = story.worker("--shards", 4)
    later = [c for c in published_until(29_400, last).values() if c["t"] > 20_000]
    totals = [count for count in later if count["label"] is None and count["horizon"] == 3_600]
    changes = [(count["t"], abs(count["mean"] / expected[count["id"]]["mean"] - 1)) for count in totals]
    assert max(change for t, change in changes if t == 20_400) < 0.1 and mean(change for _, change in changes) < 0.05

    story.wait(last)
    last.stop()
    assert (sums := scored(site.store)) == scored(site.folder / "run") and min(sums.values()) > 0
    risks, forecasts = (by_id(site.published(kind)) for kind in ("risks", "forecasts"))
    assert risks.keys() == story.expected["risks"].keys()
    errors = [abs(risk["p"] - story.expected["risks"][name]["p"]) for name, risk in risks.items() if risk["t"] > 20_300]
    soon = {name: each["wait"]["p50"] for name, each in forecasts.items() if 20_300 < each["t"] < 21_000}
    changes = [abs(wait / story.expected["forecasts"][name]["wait"]["p50"] - 1) for name, wait in soon.items()]
    assert max(errors) < 0.03 and max(changes) < 0.05
