"""The exceptions whose messages are shown to the user."""


class UserError(Exception):
    """An error whose message names the cause and the fix. The CLI prints it with no traceback."""


class TryAgain(UserError):
    """A temporary failure, so a retry may succeed. The CLI exits with status 75."""
