"""Options of graph discovery and graph queries."""

from foreshock.settings.fields import Group


class Discovery(Group):
    pass
