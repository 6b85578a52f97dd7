import json
import random
from collections import Counter
from dataclasses import replace
from unittest import mock

import polars as pl
import pytest

import foreshock
from foreshock.migrations import upgrade
from foreshock.migrations.templates import FormerMerges
from foreshock.templates import Merges, hide_secrets, learn_merges, mask
from foreshock.templates.masks import LONGEST
from tests.commands import command, written

USERS = "root", "ana", "deploy", "backup"
NAMES = [f"{a}{b}ka" for a in "bdfgh" for b in "aeiou"]


@pytest.mark.parametrize(
    ("message", "template"),
    [
        ("Took 12.5 ms to read /var/lib/db/a.idx", "Took <*> to read <*>"),
        ("block blk_-1608999687 from 10.0.0.1:50010", "block <*> from <*>"),
        ("ask 1 2, 3 and deadbeefcafe", "ask <*> and <*>"),
        ('"GET /orders/17/items?page=a HTTP/1.1" 200', '"GET /orders/<*>/items HTTP/<*>" 200'),
        ("PUT /a/0452 HTTP/2 status: 503 len: 204", "PUT /a/<*> HTTP/<*> status: 503 len: <*>"),
        ("Job 7 exited with code 137.", "Job <*> exited with code 137."),
        ("status=4711 of 200", "status=<*> of <*>"),
        ("订单1041支付失败\uff0c耗时30ms", "订单<*>支付失败\uff0c耗时<*>"),
        ("http://a.example.org/bに接続できません", "<*>に接続できません"),
        ("address=fa:16:3e:ad:bc:01 via fe80::ab:cd", "address=<*> via <*>"),
        ("mail for ana@example.org via mx.mail.example.org ()", "mail for <*> via <*> (<*>)"),
        ("expired at Sun Jul 17 15:09:16 2005", "expired at <*>"),
        ("  link  up=false\n\tat Main.run", "link up=false"),
        ("Überdruck in Kessel 3", "Überdruck in Kessel <*>"),
    ],
)
def test_masks(message, template):
    assert mask(pl.Series([message, None, "other"])).to_list() == [template, None, "other"]


def test_a_template_is_bounded():
    assert len(mask(pl.Series(["word " * 100_000]))[0]) <= LONGEST


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("errno 28 password=hunter2", "errno 28 password=#"),
        ('{"api_key": "a b", "n": 1}', '{"api_key": #, "n": 1}'),
        (r'body="{\"password\":\"x y\",\"a\":1}"', r'body="{\"password\":#,\"a\":1}"'),
        ("Authorization: Basic YW5h", "Authorization: Basic #"),
        ("postgres://ana:p@ss@db/shop", "postgres://ana:#@db/shop"),
        ("GET /a?key=abc&x=1&access_token=d HTTP/1.1", "GET /a?key=#&x=1&access_token=# HTTP/1.1"),
        ("mysql --password hunter -h db", "mysql --password # -h db"),
        ("password: hunter, token: a1b2", "password: #, token: #"),
        ("Cookie: a=b; c=d", "Cookie: #"),
        (f"used AKIA{'A' * 16} and eyJhbGci.eyJzdWIi.{'x' * 20}", "used # and #"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY----- read", "# read"),
        ("cannot renew token: connection refused", None),
        ("Failed password for root, max_tokens=5 bypass=on", None),
    ],
)
def test_secrets(text, hidden):
    once = hide_secrets(pl.Series([text, None]))
    assert once.to_list() == [(hidden or text).replace("#", "<secret>"), None] == hide_secrets(once).to_list()


@pytest.mark.parametrize(
    ("counts", "merged"),
    [
        ({"healthy": 900, "unhealthy": 1, "unknown": 1}, False),
        ({"green": 9, "yellow": 9, "red": 9, "grey": 9, "blue": 9}, False),
        ({"healthy": 900} | dict.fromkeys(NAMES[:6], 1), False),
        ({"<*>": 50, "lost": 2}, False),
        (dict.fromkeys(["FULL", "LOST", "stopping", "failed", "paused"], 1), False),
        (dict.fromkeys(NAMES[:6], 1), True),
        (dict.fromkeys(NAMES, 50), True),
        ({"<*>": 50, "example.org": 2}, True),
    ],
)
def test_a_place_with_few_recurring_words_stays_and_one_with_ever_new_words_is_merged(counts, merged):
    labels = {f"the pool is now {word}": count for word, count in counts.items()}
    assert learn_merges(labels) == (["the pool is now <word>"] if merged else sorted(labels))


def test_users_are_names_wherever_they_stand_and_the_order_does_not_matter():
    forms = "session opened for user {}", "session closed for user {}", "wrong password for {} from <*>"
    labels = [form.format(user) for form in forms for user in USERS]
    for seed in range(5):
        random.Random(seed).shuffle(labels)
        assert learn_merges(Counter(labels * 9)) == sorted(form.format("<word>") for form in forms)
    merges = Merges(learn_merges(Counter(labels)))
    assert merges.label_for("wrong password for eve from <*>") == forms[2].format("<word>")
    assert merges.label_for("session opened for user <*>") == forms[0].format("<word>")
    assert merges.label_for("session broke for user ana") == "session broke for user ana"


def test_a_value_that_is_sometimes_repeated_makes_no_new_label():
    sizes = "0 bytes", "1190 bytes (1.16 KB)"
    lines = [f"close, {a} sent, {b} received, lifetime {c}" for a in sizes for b in sizes for c in ("00:02", "<1 sec")]
    labels = mask(pl.Series(lines))
    merges = Merges(learn_merges({labels[0]: 2, labels[-1]: 1}))
    assert set(merges.apply(labels)) == {"close, <*> sent, <*> received, lifetime <*>"}


def test_a_target_and_an_end_label_see_words_that_would_be_merged(tmp_path):
    rng = random.Random(0)
    words = [rng.choice(["orphan", *NAMES]) for _ in range(1500)] + ["gone"]
    rows = (f"m{i % 3},{60 * i},the pool is now {word}\n" for i, word in enumerate(words))
    (log := tmp_path / "log.csv").write_text("key,time,message\n" + "".join(rows))
    options = "--message", "message", "--model", "poisson", "--target", "*orphan", "--horizon", "1h"
    command("run", log, *options, "--end-label", "*gone", "--out", tmp_path / "out")
    (model,) = (tmp_path / "out" / "models").iterdir()
    assert foreshock.load(model).labels == ["the pool is now <word>", "the pool is now orphan"]
    assert [a["label"] for a in written(tmp_path / "out", "alerts") if a["kind"] == "new_label"][:1] == [
        "the pool is now gone"
    ]


FORMER = {
    '"GET /cart HTTP/1.1" 503 512': '"GET /cart HTTP/<*>" <*>',
    "Job 7 exited with code 137.": "Job <*> exited with code <*>",
    "shop 订单1041支付失败": "shop <*>",
    "bound, address=fa:16:3e:ad:bc:01": "bound, address=fa:<*>:ad:bc:<*>",
    "login with password=hunter": "login with password=hunter",
    "\x1b[31mFAILED\x1b[0m: nightly check": "[<*> [<*>: nightly check",
    "the pool is now unhealthy": "the pool is now <word>",
}
"""Lines, and the labels that format 2 gave them."""


def test_a_model_of_an_earlier_format_gives_lines_the_labels_that_it_gave_them():
    lines = [*FORMER, "the pool is now down", "HTTP 500 from 10.0.0.1"]
    labels = foreshock.read_events(pl.DataFrame({"text": lines, "time": 0}), message="text").frame["label"]
    expected = [*FORMER.values(), "the pool is now down", "HTTP <*> from <*>"]
    assert FormerMerges(FORMER.values()).apply(labels).to_list() == expected


def test_such_a_model_and_those_retrained_from_it_raise_no_new_label(tmp_path):
    def log(name, texts, events):
        rng = random.Random(0)
        rows = {"key": "m", "text": [rng.choice(texts) for _ in range(events)], "time": range(0, 60 * events, 60)}
        pl.DataFrame(rows).write_parquet(tmp_path / name)
        return tmp_path / name

    fitted = foreshock.fit(foreshock.read_events(log("then", [*FORMER.values()], 900), label="text"), "poisson")._fitted
    with mock.patch("foreshock.migrations.alerting.model"):
        content = upgrade("model", json.loads(fitted.files["model.json"]), 2, "")
    former = replace(fitted, origin=replace(fitted.origin, former_templates=content["origin"]["former_templates"]))
    foreshock.Model(former).save(tmp_path / "model")
    options = "--message", "text", "--model", tmp_path / "model", "--retrain-every", "20h"
    another_mix = [*FORMER, *[min(FORMER)] * 10]  # So that a retraining is promoted.
    command("run", log("now", another_mix, 3000), *options, "--out", tmp_path / "out")
    out = tmp_path / "out"
    assert "new_label" not in {alert["kind"] for alert in written(out, "alerts")}
    models = [foreshock.load(folder) for folder in (out / "models").iterdir()]
    assert len(models) > 1
    assert all(m.labels == sorted(FORMER.values()) and m._fitted.origin.former_templates for m in models)


def test_a_saved_model_merges_names_that_it_has_never_seen(tmp_path):
    def log(users, start, last="disk 3 is fine"):
        rng = random.Random(start)
        texts = [rng.choice([f"session opened for user {rng.choice(users)}", "disk 3 is fine"]) for _ in range(600)]
        frame = pl.DataFrame({"text": [*texts, last], "time": range(start, start + 6010, 10)})
        return foreshock.read_events(frame, message="text")

    foreshock.fit(log(USERS, 0), "poisson").save(tmp_path / "model")
    model = foreshock.load(tmp_path / "model")
    assert model.labels == ["disk <*> is fine", "session opened for user <word>"]
    monitor = foreshock.Monitor(model, lateness="0s")
    alerts = pl.concat([monitor.feed(log(["eve"], 7000, "disk 4 is on fire")).alerts, monitor.flush().alerts])
    assert alerts.filter(kind="new_label", status="firing")["label"].to_list() == ["disk <*> is on fire"]
