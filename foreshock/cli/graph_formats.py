"""Prints a graph in each format. Labels stay text in all of them."""

import csv
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TextIO

from foreshock.basics.durations import SECOND, describe_duration
from foreshock.basics.text import printable, spreadsheet_cell

_WIDEST_LABEL = 40
_USUAL = {"selected": True, "kind": "directed"}
_GRAPHML_TYPES = {"selected": "boolean", "sign": "int", "kind": "string"}


class Drawing(NamedTuple):
    labels: Sequence[str]
    columns: Sequence[str]
    """Those after `cause` and `effect`."""
    edges: Sequence[Sequence[Any]]
    """Cause, effect, and a value or `None` for each column."""

    def known(self, values: Sequence[Any]) -> dict[str, Any]:
        return {column: value for column, value in zip(self.columns, values, strict=True) if _is_known(value)}


def write_graph(drawing: Drawing, form: str, out: TextIO) -> None:
    if form == "csv":
        _write_csv(drawing, out)
    else:
        out.writelines(line + "\n" for line in _LINES[form](drawing))


def _is_known(value: object) -> bool:
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if not _is_known(value) else f"{value:.9g}" if isinstance(value, float) else str(value)


def _write_csv(drawing: Drawing, out: TextIO) -> None:
    cell = cache(lambda label: spreadsheet_cell(printable(label) if out.isatty() else label))
    writer = csv.writer(out)
    writer.writerow(["cause", "effect", *drawing.columns])
    writer.writerows([cell(cause), cell(effect), *map(_plain, values)] for cause, effect, *values in drawing.edges)


def _table(drawing: Drawing) -> Iterator[str]:
    """Without the columns that would say nothing."""
    width = min(max(len(printable(label)) for label in ("effect", *drawing.labels)), _WIDEST_LABEL)
    name = cache(lambda label: printable(label).ljust(width))
    shown = [
        column
        for place, column in enumerate(drawing.columns, 2)
        if any(_is_known(edge[place]) and edge[place] != _USUAL.get(column) for edge in drawing.edges)
    ]
    yield (f"{name('cause')}  {name('effect')}" + "".join(f"{column:>11}" for column in shown)).rstrip()
    for cause, effect, *values in drawing.edges:
        known = drawing.known(values)
        cells = (_WORDING[column](known[column]) if column in known else "" for column in shown)
        yield (f"{name(cause)}  {name(effect)}" + "".join(f"{cell:>11}" for cell in cells)).rstrip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


_WORDING: dict[str, Callable[[Any], str]] = {
    "score": _figure,
    "selected": lambda selected: "yes" if selected else "no",
    "sign": lambda sign: "raises" if sign > 0 else "lowers",
    "lag": lambda seconds: describe_duration(seconds * SECOND),
    "ratio": _figure,
    "stability": "{:.0%}".format,
    "kind": str,
}


def _json(drawing: Drawing) -> Iterator[str]:
    yield f'{{"schema": 1, "labels": {json.dumps(list(drawing.labels))}, "edges": ['
    blank, separator = dict.fromkeys(drawing.columns), " "
    for cause, effect, *values in drawing.edges:
        yield separator + json.dumps({"cause": cause, "effect": effect} | blank | drawing.known(values))
        separator = ","
    yield "]}"


def _dot(drawing: Drawing) -> Iterator[str]:
    @cache
    def name(label: str) -> str:
        # Graphviz reads backslashes and HTML entities even in a quoted name.
        return '"' + printable(label).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'

    yield "digraph foreshock {\n  rankdir=LR;"
    yield from (f"  {name(label)};" for label in drawing.labels)
    for cause, effect, *values in drawing.edges:
        known = drawing.known(values)
        looks = {
            "style=dashed": known.get("selected") is False,
            "arrowhead=tee": known.get("sign") == -1,
            "dir=both": known.get("kind") == "bidirected",
        }
        attributes = [f'{column}="{_plain(value)}"' for column, value in known.items()]
        yield f"  {name(cause)} -> {name(effect)} [{', '.join(attributes + [k for k, on in looks.items() if on])}];"
    yield "}"


def _graphml(drawing: Drawing) -> Iterator[str]:
    # XML cannot hold most control characters, even escaped.
    from xml.sax.saxutils import quoteattr  # It brings urllib with it.

    name = cache(lambda label: quoteattr(printable(label)).encode("ascii", "xmlcharrefreplace").decode())
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for column in drawing.columns:
        kind = _GRAPHML_TYPES.get(column, "double")
        yield f'<key id="{column}" for="edge" attr.name="{column}" attr.type="{kind}"/>'
    yield '<graph edgedefault="directed">'
    yield from (f"<node id={name(label)}/>" for label in drawing.labels)
    for cause, effect, *values in drawing.edges:
        data = "".join(
            f'<data key="{column}">{_plain(value)}</data>' for column, value in drawing.known(values).items()
        )
        yield f"<edge source={name(cause)} target={name(effect)}>{data}</edge>"
    yield "</graph>\n</graphml>"


_LINES = {"table": _table, "json": _json, "dot": _dot, "graphml": _graphml}
