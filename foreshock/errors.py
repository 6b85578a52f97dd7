"""The errors that Foreshock raises on purpose."""


class ForeshockError(Exception):
    """A failure whose message tells the whole story. Commands print it and exit with status 1."""


class InputError(ForeshockError, ValueError):
    """The user's input or options are wrong. Commands print the message and exit with status 2."""
