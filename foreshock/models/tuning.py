"""Reads a model's own options, which arrive as text."""

from collections.abc import Mapping

from foreshock.errors import InputError


def whole_numbers(tuning: Mapping[str, str], limits: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """`limits` holds the least and the most of each option that the model has."""
    for name, text in tuning.items():
        if name not in limits:
            raise InputError(f"the model has no option {name!r}; it has {', '.join(limits)}")
        least, most = limits[name]
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise InputError(f"the model option {name} must be a whole number from {least} to {most}, not {text!r}")
    return {name: int(text) for name, text in tuning.items()}
