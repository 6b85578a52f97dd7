"""The default model."""

from foreshock.models.graphical.pgem import Pgem


class Auto(Pgem):
    name = "auto"
