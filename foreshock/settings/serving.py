"""Options of the live page."""

from foreshock.settings.fields import Group


class Serving(Group):
    pass
