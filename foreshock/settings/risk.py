"""Options of failure risk."""

from foreshock.settings.fields import Group, PositiveDuration, Repeatable, option


class Risk(Group):
    target: Repeatable[str] = option((), "Labels whose risk is wanted.", "GLOB")
    horizon: Repeatable[PositiveDuration] = option((), "How far ahead a risk looks.", "DURATION")
