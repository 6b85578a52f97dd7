"""The command that tests failure risk on a log's own past."""

import csv
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from foreshock.basics.durations import SECOND, describe_duration, describe_time
from foreshock.basics.errors import InputError
from foreshock.basics.text import percent, spreadsheet_cell
from foreshock.cli.console import note, print_lines, print_table, terminal_feedback
from foreshock.cli.options import Settings, Sources, command

if TYPE_CHECKING:
    import polars as pl

commands = typer.Typer()

_PAGE, _LIST, _ROWS = "backtest.html", "at-risk.csv", "scored.parquet"
_METHODS = {
    "Foreshock": "foreshock",
    "Warning labels": "rule",
    "Last failure": "recency",
    "Past failures": "past_count",
    "Base rate": "base_rate",
}
_PRINTED, _SHOWN = 10, 50


@command(commands, "backtest")
def backtest(sources: Sources, settings: Settings) -> None:
    """Score failure risk against what followed, then rank the keys at risk now.

    Without --warmup the first half is learned from, and without --retrain-every it learns three times.
    A page of plots and the whole list go to --out, or foreshock-backtest.
    """
    if not settings.target:
        raise InputError("--target and --horizon are required, like --target 'failure_*' --horizon 48h")
    from foreshock.connectors.reading import open_log
    from foreshock.connectors.store import Store
    from foreshock.streams.training import backtest as backtesting
    from foreshock.web.page import render

    out = settings.out or Path("foreshock-backtest")
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to the folder {out}: {error.strerror}") from None
        found = backtesting.backtest(source, settings, feedback)
    scores = found.scores
    for result in scores["results"]:
        ranked = found.at_risk.filter(target=result["target"], horizon=result["horizon"])
        result["at_risk"] = ranked.head(_SHOWN).select("key", "p", "because").to_dicts()
    Store(out).write(_PAGE, render("Foreshock backtest", "backtest", scores).encode())
    Store(out).write(_LIST, _as_csv(found.at_risk).encode("utf-8-sig"))
    found.rows.write_parquet(scored := io.BytesIO())
    Store(out).write(_ROWS, scored.getvalue())
    note(f"Plots: {out / _PAGE}\nEvery key's risk: {out / _LIST}\nThe risks that were scored: {out / _ROWS}")
    if settings.as_json:
        print(json.dumps(scores))
        return
    for result in scores["results"]:
        _print_scores(result, scores, settings.timezone)
    for result in scores["results"]:
        now = _time(scores["until"], scores, settings.timezone)
        print_lines(["", f"At risk of {_name(result)}, as of {now}"])
        rows = [
            (r["key"], percent(r["p"]), _causes(r["because"], scores["until"])) for r in result["at_risk"][:_PRINTED]
        ]
        print_table(["Key", "Risk", "Because"], rows)


def _print_scores(result: dict[str, Any], scores: dict[str, Any], timezone: str) -> None:
    def row(name: str, method: dict[str, Any]) -> list[str]:
        precision, lead = method["average_precision"], method.get("median_lead")
        visits = [f"{method[field]:,}" if field in method else "" for field in ("caught", "false_callouts")]
        interval = "{:.3f} to {:.3f}".format(*method["interval"]) if "interval" in method else ""
        brier = f"{method['brier']:.4f}" if "brier" in method else ""
        accuracy = "" if precision is None else f"{precision:.3f}", interval, brier
        return [name, *accuracy, *visits, "" if lead is None else describe_duration(lead * SECOND)]

    since, until = (_time(time, scores, timezone) for time in (scores["origins"][0], scores["until"]))
    size = f"{result['failures']:,} failures, {result['risks']:,} risks scored"
    print_lines(["", _name(result), result["verdict"]["sentence"], f"From {since} to {until}: {size}", ""])
    header = ["", "Avg precision", "95% interval", "Brier", "Caught", "False call-outs", "Median lead"]
    print_table(header, [row(name, result[method]) for name, method in _METHODS.items()])
    print_lines([*result["notes"], ""])
    bands = [(percent(b["p"]), f"{b['observed']:.1%}", f"{b['risks']:,}") for b in result["calibration"]]
    print_table(["Risk given", "Came true", "Times given"], bands)


def _as_csv(risks: "pl.DataFrame") -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["key", "target", "horizon", "time", "p", "because"])
    for risk in risks.iter_rows(named=True):
        key, target, because = map(spreadsheet_cell, (risk["key"], risk["target"], _causes(risk["because"], risk["t"])))
        writer.writerow([key, target, risk["horizon"], risk["time"] or risk["t"], f"{risk['p']:.6f}", because])
    return text.getvalue()


def _name(result: dict[str, Any]) -> str:
    return f"{result['target']} within {describe_duration(result['horizon'] * SECOND)}"


def _time(seconds: float, scores: dict[str, Any], timezone: str) -> str:
    return describe_time(round(seconds * SECOND), scores["dated"], timezone)


def _causes(because: list[dict[str, Any]], now: float) -> str:
    from foreshock.streams.risk.causes import describe_causes

    return describe_causes([(cause["label"], (now - cause["t"]) * SECOND) for cause in because])
