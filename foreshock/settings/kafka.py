"""Options of the Kafka services."""

from foreshock.settings.fields import Group


class Kafka(Group):
    pass
