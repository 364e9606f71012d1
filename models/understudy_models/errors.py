"""The one error that is meant for a person."""


class UserError(Exception):
    """Its message names the cause and the way out; commands print it with no traceback."""
