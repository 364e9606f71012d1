"""The bearer token that a model is sent: a setting, or a file that is polled for changes."""

from collections.abc import Sequence
from pathlib import Path

from understudy.channels import Credentials
from understudy.model_client.predictions import Headers, ModelFailure, Query, Reply, Transport
from understudy.runtime.listener import check_token
from understudy_models.errors import UserError


def read_token(flag: str, path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UserError(f"{flag} {path}: {error.strerror}") from None
    check_token(f"The content of {flag}", token)
    return token


class Token:
    def __init__(self, value: str, flag: str, path: Path | None) -> None:
        self.value, self._flag, self._path = value, flag, path

    def refresh(self) -> dict[str, str]:
        """Rereads the token file. On failure, returns the problem and keeps the last good token."""
        try:
            if self._path:
                self.value = read_token(self._flag, self._path)
        except UserError as error:
            return {self._flag: str(error)}
        return {}


class Authenticated:
    def __init__(self, transport: Transport, token: Token) -> None:
        self._transport, self._token = transport, token

    def predict(
        self, queries: Sequence[Query], timeout: float, headers: Headers = ()
    ) -> list[Reply]:
        token = self._token.value
        try:
            return self._transport.predict(queries, timeout, Credentials(token).metadata + headers)
        except ModelFailure as failure:
            failure.said = failure.said.replace(token, "[token]") if token else failure.said
            raise

    def close(self) -> None:
        self._transport.close()
