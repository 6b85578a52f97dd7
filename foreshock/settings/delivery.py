"""Options that send alerts to other systems."""

from foreshock.settings.fields import Group


class Delivery(Group):
    pass
