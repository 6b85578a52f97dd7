"""Masks the numbers, paths and addresses in a message."""

from collections.abc import Callable

import polars as pl

from foreshock.templates.secrets import SECRET

VALUE = "<*>"
"""What stands for a value that was masked."""
LONGEST = 300
"""Characters in a template. The rest of a message is left out."""
_MOSTLY = 0.8

EDGE = r"""\s=,;:|()\[\]{}<>"'"""
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uac00-\ud7af\uff01-\uffef"
"""Chinese, Japanese and the other scripts that set no space between a number and the words around it."""
_BEFORE_A_STATUS = (
    r"""HTTP(?:/[0-9.]+"?)? |(?:GET|HEAD|POST|PUT|PATCH|DELETE) /\S* |(?i:(?:status|response)[_ ]?code|status)["=: ]+"""
)
_BEFORE_AN_EXIT_CODE = "(?i:exit(?:ed with)?[_ ]?(?:code|status))(?: is)?[=: ]+"
OUTCOME = rf"""(?:({_BEFORE_A_STATUS})([1-5][0-9][0-9])|({_BEFORE_AN_EXIT_CODE})([0-9]{{1,3}}))([\s,;)\]}}"]|\.?$)"""
"""A number that is no quantity, but names how a request or a program ended."""
_MAY_HAVE_OUTCOME = r"HTTP|[TEHD] /|(?i-u:status|code)"
_MONTH, _WEEKDAY = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec", "Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_UNIT = "[KMGT]i?B|kB|[mnu]?s|secs?|seconds?|minutes?|bytes?"
_END = rf"{EDGE}\x03"
_MASKS = {
    # In these, each run of digits is already one 0, \x01 is a value, and \x03 parts two scripts.
    "a secret": (SECRET, "0"),
    "the edges of unspaced text": (f"[{UNSPACED}]+", "\x03$0\x03"),
    "a request's query": (r"\b(GET|HEAD|POST|PUT|PATCH|DELETE) /([^\s?]*)(?:\?\S*)?", "$1\x02/$2"),
    "an address": (r"""[a-z]+://[^\s,;"'()\[\]<>\x03]*""", "\x01"),
    "a file": (rf"(^|[{_END}])(?:[.~]*/|[A-Za-z]:\\)[^{_END}]+", "$1\x01"),
    "the space that kept a request's path from passing for a file": ("\x02", " "),
    "a host": (r"[\w.-]+@[\w-]+(?:\.[\w-]+)+|(?:[\w-]+\.){2,}(?:com|net|org|edu|gov|local|[a-z]{2})\b", "\x01"),
    "a hardware or IPv6 address": (r"(?-u:\b)[0a-fA-F]{1,4}(?:::?[0a-fA-F]{1,4}){2,}(?-u:\b)", "\x01"),
    "a number or an id": (rf"[^{_END}/]*[0\x01][^{_END}/]*|\b[a-f]{{8,}}\b", "\x01"),
    "a date or a quantity": (rf"\b(?:(?:{_WEEKDAY}),? )?(?:{_MONTH}) \x01|\x01 (?:{_UNIT})\b", "\x01"),
    "a blank": (r"([=:] ?)(?:null|None|nil)\b|( [(\[])([)\]])", "$1$2\x01$3"),
    "several values": (r"\x01(?:(?:[ :/]|, ?)+\x01)+", "\x01"),
    "those edges again": ("\x03", ""),
}
_DIGITS, _HIDDEN_DIGITS = list("0123456789"), [chr(0x10FF00 + digit) for digit in range(10)]
"""Characters for private use, which no mask takes for a number."""


def mask(messages: pl.Series) -> pl.Series:
    """The first line of each message, with its numbers, paths and addresses masked."""
    return _once_each(messages.str.slice(0, 4 * LONGEST), _by_shape)


def _once_each(texts: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    return change(texts) if len(distinct) > _MOSTLY * len(texts) else texts.replace(distinct, change(distinct))


def _by_shape(messages: pl.Series) -> pl.Series:
    """Most messages differ only in their digits, so the costly masks see each shape once."""
    return _once_each(_with_outcomes_hidden(messages).str.replace_all("[0-9]+", "0"), _templates)


def _templates(shapes: pl.Series) -> pl.Series:
    templates = shapes.str.extract(r"^\s*(.*)").str.replace_all(r"[\s\x00-\x1f]{2,}|[\x00-\x1f\xa0]", " ")
    for pattern, replacement in _MASKS.values():
        templates = templates.str.replace_all(pattern, replacement)
    templates = templates.str.replace_many(["\x01", *_HIDDEN_DIGITS], [VALUE, *_DIGITS])
    return templates.str.slice(0, LONGEST).str.strip_chars()


def _with_outcomes_hidden(messages: pl.Series) -> pl.Series:
    if (rows := messages.str.contains(_MAY_HAVE_OUTCOME).arg_true()).is_empty():
        return messages
    marked = messages.gather(rows).str.replace(OUTCOME, "$1$3\x04$2$4\x04$5")
    before, code, after = marked.str.splitn("\x04", 3).struct.unnest()
    hidden = before + code.str.replace_many(_DIGITS, _HIDDEN_DIGITS) + after
    return messages.clone().scatter(rows, hidden.fill_null(marked))
