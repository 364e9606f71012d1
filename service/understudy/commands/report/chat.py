"""One request to an OpenAI-compatible chat API.

The request holds only `model` and one user message, which every such server accepts. It sets no
limit on tokens, because OpenAI's reasoning models refuse `max_tokens` and Mistral refuses
`max_completion_tokens`. The timeout and the limit on the reply's size bound it instead.
"""

import asyncio
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from understudy.core.outcomes import Reason
from understudy.model_client.protocols.http_errors import error_message

_MAX_REPLY_BYTES = 2**20
_MAX_ERROR_CHARACTERS = 300
# The `finish_reason` values that mean the answer was cut off. Any other value counts as complete,
# because servers use many names for a normal end (`stop`, `eos`).
_CUT_OFF = {"length", "model_length", "max_tokens", "content_filter", "error", "abort"}


@dataclass(frozen=True)
class LanguageModel:
    url: str = field(repr=False)
    name: str
    token: str = field(repr=False)
    timeout: float


class ChatFailure(Exception):
    """A failed chat request. The message never contains a secret."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class _ContentPart(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class _ChatMessage(msgspec.Struct):
    content: str | list[_ContentPart] | None = None


class _ChatChoice(msgspec.Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_ChatChoice]


def complete(model: LanguageModel, prompt: str) -> str:
    """Returns the model's answer, without its reasoning. Raises only ChatFailure."""
    try:
        status, body = asyncio.run(asyncio.wait_for(_post(model, prompt), model.timeout))
    except TimeoutError:
        raise ChatFailure(Reason.TIMEOUT, f"no answer within {model.timeout:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Report only the error's type, because its text can quote a URL that holds a secret.
        raise ChatFailure(Reason.MODEL_ERROR, type(error).__name__) from None
    if status != 200:
        reason = Reason.RATE_LIMITED if status == 429 else Reason.MODEL_ERROR
        raise ChatFailure(reason, f"HTTP {status} {_safe_message(body, model)}".strip())
    try:
        choice = msgspec.json.decode(body, type=_Completion).choices[0]
    except (ValueError, IndexError, RecursionError):
        detail = f"the reply is not a chat completion: {_safe_message(body, model)}"
        raise ChatFailure(Reason.INVALID_OUTPUT, detail) from None
    if (ending := str(choice.finish_reason).lower()) in _CUT_OFF:
        raise ChatFailure(Reason.INVALID_OUTPUT, f"the answer was cut off ({ending})")
    content = choice.message.content or ""
    if isinstance(content, list):
        content = "".join(part.text or "" for part in content if part.type == "text")
    # Some servers put the model's reasoning in the answer, between <think> tags. Remove it.
    if answer := content.rpartition("</think>")[2].partition("<think>")[0].strip():
        return answer
    raise ChatFailure(Reason.EMPTY_OUTPUT, "it wrote nothing")


async def _post(model: LanguageModel, prompt: str) -> tuple[int, bytes]:
    base = urlsplit(model.url)
    path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    # Look up the proxy ourselves. aiohttp's `trust_env` option would do so too, but would also send
    # a login from ~/.netrc, which conflicts with the bearer token.
    host = base.netloc.rpartition("@")[2]
    proxy = None if proxy_bypass(host) else getproxies().get(base.scheme)
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session,
        session.post(
            base._replace(path=path).geturl(),
            json={"model": model.name, "messages": [{"role": "user", "content": prompt}]},
            headers={"Authorization": f"Bearer {model.token}"} if model.token else {},
            proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
            allow_redirects=False,
        ) as response,
    ):
        body = b""
        async for chunk in response.content.iter_any():
            if len(body := body + chunk) > _MAX_REPLY_BYTES:
                raise ChatFailure(Reason.INVALID_OUTPUT, "the reply is too large")
        return response.status, body


def _safe_message(body: bytes, model: LanguageModel) -> str:
    message, url = error_message(body), urlsplit(model.url)
    in_query = [pair.partition("=")[2] for pair in url.query.split("&")]
    for secret in filter(None, (model.token, url.password, *(v for v in in_query if len(v) > 7))):
        message = message.replace(secret, "[secret]")
    return " ".join(message.split())[:_MAX_ERROR_CHARACTERS]
