"""Removes the login and the query from a URL, so that it can be shown in messages and logs."""


def without_secrets(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
