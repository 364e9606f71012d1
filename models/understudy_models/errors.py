"""The errors that are meant for a person."""


class UserError(Exception):
    """Its message names the cause and the way out; commands print it with no traceback."""


class TryAgain(UserError):
    """Nothing is wrong with what was asked: the same run may succeed later. Exit status 75."""
