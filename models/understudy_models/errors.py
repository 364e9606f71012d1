"""The errors that are meant for a person."""


class UserError(Exception):
    """An error whose message names the cause and the fix. Commands print it with no traceback."""


class TryAgain(UserError):
    """A temporary failure: the same command may succeed later. The exit status is 75."""
