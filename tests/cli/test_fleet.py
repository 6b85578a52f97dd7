"""The key table, the topology and what operators say of incidents, through the commands."""

import json
import logging

import polars as pl
import pytest

import foreshock
from foreshock.basics.durations import FOREVER, NEVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.progress import Feedback
from foreshock.connectors.holidays import read_holidays
from foreshock.connectors.reading import read_fleet
from foreshock.connectors.store import Store
from foreshock.settings import make_settings
from foreshock.streams.runners.file_watcher import FileWatcher
from foreshock.streams.store.model_folders import write_model
from foreshock.streams.training.fleet_checks import check_keys
from tests.commands import command, summary, written
from tests.networks import outage, ring_events, ring_model, write_fleet
from tests.services import Service, wait_for
from tests.streaming import burst, fleet_of, write_log

EVENTS = sorted([*ring_events(2, span=60_000), *outage(15, 30_000), *burst("n33", 45_000)], key=lambda event: event[2])


@pytest.fixture
def job(tmp_path):
    write_model(ring_model(), Store(tmp_path / "model"), "")
    log, options = write_log(tmp_path / "log.csv", EVENTS), ("--model", tmp_path / "model", "--false-alarms", "0.0001")
    return "run", log, *options, *write_fleet(tmp_path)


def fleet_in(tmp_path, table, **options):
    (tmp_path / "keys.csv").write_text(table, encoding="utf-8")
    settings = make_settings(key_table=tmp_path / "keys.csv", **options)
    return read_fleet(settings, settings)


def test_a_key_table_reads_as_people_save_it(tmp_path):
    table = "\ufeffPumps\r\nKey;Site;Since;Until\r\n 007 ;north;2024-01-01;\r\n\r\nNA;;;2024-01-02\r\n"
    assert fleet_in(tmp_path, table, group="site").keys.rows() == [
        ("007", 1_704_067_200 * SECOND, FOREVER, "Site=north"),
        ("NA", NEVER, 1_704_153_600 * SECOND, None),
    ]


@pytest.mark.parametrize(
    ("table", "group", "complaint"),
    [
        ("key,site\na,x\na,y\n", "site", "'a' has more than one row"),
        ("key,site\na,x\n", "rack", "no column 'rack'; the key table has 'key', 'site'"),
        ("host,site\na,x\n", "site", "needs a column `key`"),
        ("key,since\na,2024-01-01\nb,soon\n", (), "row 3: the time 'soon'"),
        ("key,site\n", "site", "lists no key"),
    ],
)
def test_a_wrong_key_table_is_refused_with_its_fault(tmp_path, table, group, complaint):
    with pytest.raises(InputError, match=complaint):
        fleet_in(tmp_path, table, group=group)


def test_small_numbers_in_a_key_table_are_not_taken_for_1970(tmp_path):
    (log := tmp_path / "log.csv").write_text("key,label,time\n" + "".join(f"a,x,2024-03-0{n}\n" for n in range(1, 9)))
    (keys := tmp_path / "keys.csv").write_text("key,since,until\na,0,\nb,0,1376\n")
    complaint = "row 3: the log has dates, but until is '1376'"
    with pytest.raises(InputError, match=complaint):
        command("fit", log, "--key-table", keys, "--out", tmp_path / "model")
    with pytest.raises(InputError, match=complaint):
        foreshock.fit(foreshock.read_events(log), key_table=keys)
    assert fleet_in(tmp_path, keys.read_text()).keys["until"][1] == 1_376 * SECOND  # Right on a log's own clock.


def test_keys_on_one_side_only_are_counted_but_a_table_that_matches_none_is_refused(job, tmp_path):
    (tmp_path / "keys.csv").write_text("key,site\nn01,north\nn02,north\nspare,north\n")
    command(*job, "--out", tmp_path / "out")
    assert [summary(tmp_path / "out")[name] for name in ("keys_not_in_table", "keys_without_events")] == [38, 1]
    (tmp_path / "keys.csv").write_text("key,site\nN-01,north\n")
    with pytest.raises(InputError, match=r"--key-table: none of its keys is in the log\. It has 'N-01', the log 'n00'"):
        command(*job, "--out", tmp_path / "other")


@pytest.mark.parametrize(
    ("keys", "notes", "warnings"),
    [
        ("ab", [], []),
        ("a", ["--key-table has 1 key with no event in the log."], []),
        ("abcd", [], ["--key-table lacks 2 keys of the log."]),
    ],
)
def test_only_the_side_that_lacks_keys_is_named(keys, notes, warnings):
    noted, warned = [], []
    feedback = Feedback(lambda *_: None, noted.append, warned.append)
    check_keys(fleet_of(site={"a": 1, "b": 1}), pl.Series(list(keys)), feedback)
    assert (noted, warned) == (notes, warnings)


def test_a_model_that_learned_from_a_topology_asks_for_one(job, tmp_path):
    for arguments in (*job[:4], "--out", tmp_path / "out"), ("evaluate", tmp_path / "model", job[1]):
        with pytest.raises(InputError, match="needs a --topology"):
            command(*arguments)


def test_discover_shows_the_edge_between_keys(job, tmp_path):
    table = command("discover", job[1], "--topology", tmp_path / "links.csv", "--resamples", 2, "--format", "csv")
    assert "down on a linked key,reroute" in table


def test_python_gives_the_situations_of_run(job, tmp_path):
    command(*job, "--out", tmp_path / "out")
    files = {"key_table": tmp_path / "keys.csv", "group": "site", "topology": tmp_path / "links.csv"}
    monitor = foreshock.Monitor(foreshock.load(tmp_path / "model"), false_alarms="0.0001", **files)
    found = pl.concat([monitor.feed(foreshock.read_events(job[1])).situations, monitor.flush().situations])
    assert json.loads(found.drop("datetime").write_json()) == written(tmp_path / "out", "situations")
    assert summary(tmp_path / "out")["situations"] == found.filter(status="firing").height >= 2


def test_score_holds_the_pages_against_known_incidents(job, tmp_path):
    command(*job, "--out", tmp_path / "out")
    (tmp_path / "known.csv").write_text("start,end,key\n30000,31000,\n10000,10100,n01\n")
    found = json.loads(command("score", tmp_path / "out", "--incidents", tmp_path / "known.csv", "--json"))
    assert (found["caught"], found["missed"], found["false"]) == (1, 1, summary(tmp_path / "out")["situations"] - 1)
    assert found["delays"][0] is None and 0 < found["delay"] < 30
    assert "Caught 1 of 2 incidents" in command("score", tmp_path / "out", "--incidents", tmp_path / "known.csv")


def test_a_changed_file_is_put_in_force_once_it_is_whole_and_a_broken_one_is_not(tmp_path, caplog):
    write_fleet(tmp_path)
    watcher = FileWatcher(Store(tmp_path / "store"), make_settings(topology=tmp_path / "links.csv"))
    for text, links in ("a,b\nx,y\n", [40, 1]), ("a\n", [1, 1]):
        (tmp_path / "links.csv").write_text(text)
        with caplog.at_level(logging.WARNING):
            assert [watcher.poll() or watcher.fleet.links.height // 2 for _ in links] == links
    assert "stay as they were" in caplog.text


def test_a_followed_file_takes_a_new_key_table_an_acknowledgement_and_a_dismissal(job, tmp_path):
    live, out = tmp_path / "live.csv", tmp_path / "live"

    def tell(events):
        with live.open("a") as file:
            file.writelines(f"{key},{label},{t}\n" for key, label, t in sorted(events, key=lambda event: event[2]))

    def records(name, **fields):
        return [each for each in written(out, name) if fields.items() <= each.items()]

    live.write_text("key,label,time\n")
    (tmp_path / "keys.csv").write_text("key,site\nn01,north\n")
    service = Service(
        tmp_path, "run", live, *job[2:], "--follow", "--out", out, "--lateness", "0s", "--idle-after", "1h"
    )
    try:
        tell(event for event in EVENTS if event[2] < 20_000)
        service.reaches("keys_not_in_table", 39)
        write_fleet(tmp_path)
        wait_for(lambda: service.metric("keys_not_in_table") == 0, service)
        tell(event for event in EVENTS if 20_000 <= event[2] < 45_025)
        (page,) = wait_for(lambda: records("situations", status="firing", keys=["n33"]), service)
        command("ack", page["situation"][:10], "--store", out)
        wait_for(lambda: records("situations", situation=page["situation"], acknowledged=True), service)
        command("dismiss", page["situation"], "--store", out)
        wait_for(lambda: "dismissed" in records("alerts", key="n33")[-1]["message"], service)
        later = [event for event in EVENTS if event[2] > 45_030]
        tell([*later, *burst("n33", 50_000, count=6), *burst("n33", 55_000, count=60)])
        wait_for(lambda: records("alerts", key="n33", kind="burst")[-1]["t"] > 55_000, service)
        service.stop()
    finally:
        service.kill()
    assert [page["t"] // 1_000 for page in records("situations", keys=["n33"], status="firing")] == [45, 55]
    assert records("situations", group="site=south")


def test_holidays_of_a_country_and_a_wrong_one():
    assert {"2025-10-03", "2025-01-06"} <= set(map(str, read_holidays("de-by")))
    with pytest.raises(InputError, match="neither a file nor a country"):
        read_holidays("Atlantis")
