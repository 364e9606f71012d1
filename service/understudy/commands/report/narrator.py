"""The report in a language model's words, or, whatever goes wrong, the same figures without any."""

import asyncio
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from understudy.commands.report.text_review import review
from understudy.commands.report.tools import DESCRIPTIONS, Figures
from understudy.core.outcomes import Reason, Verdict
from understudy.runtime.event_log import EventLog

RULE_FALLBACK = "rule_fallback"
MOST_STEPS = 6
MOST_CALLS_PER_STEP = 6
MOST_TOKENS_PER_STEP = 2000  # Some models spend most of these on thinking.
_MOST_REPLY_BYTES = 2**18
_MOST_CHARACTERS = 5 * MOST_TOKENS_PER_STEP  # For servers that ignore the limit on tokens.
_NOT_PROSE = re.compile(r'^\{|\{\s*"|<(think|tool_\w+)>')
_INSTRUCTIONS = (
    "You write for a team that runs a shop's recommendations. Call the tools summary, trend and "
    "comparison, then write at most six plain sentences in English on what matters most. Copy each "
    "number from a tool's result, in digits, and work out none yourself. Where a figure is null, "
    "say that it is not known."
)
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": about,
            "parameters": {"type": "object", "properties": {}},
        },
    }
    for name, about in DESCRIPTIONS.items()
]


@dataclass(frozen=True)
class LanguageModel:
    url: str = field(repr=False)
    name: str
    token: str = field(repr=False)
    timeout: float  # For all steps together.


@dataclass(frozen=True)
class Account:
    source: str
    figures: Mapping[str, Figures]
    text: str | None = None
    verdict: Verdict | None = None
    fallback_reason: Reason | None = None


class _Failed(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def narrate(model: LanguageModel, figures: Mapping[str, Figures], log: EventLog) -> Account:
    """Never raises."""
    started, request_id = time.monotonic(), secrets.token_hex(10)
    try:
        account = _reviewed(model, figures)
    except _Failed as failure:
        verdict = Verdict.REJECTED if failure.reason is Reason.REJECTED else None
        account = Account(RULE_FALLBACK, figures, None, verdict, failure.reason)
        log.emit(
            "fallback_started", request_id=request_id, reason=failure.reason, detail=str(failure)
        )
    log.emit(
        "run_completed",
        request_id=request_id,
        source=account.source,
        status="STATUS_COMPLETED" + "_WITH_FALLBACK" * bool(account.fallback_reason),
        duration_ms=round((time.monotonic() - started) * 1000),
        verdict=account.verdict,
    )
    return account


def _reviewed(model: LanguageModel, figures: Mapping[str, Figures]) -> Account:
    try:
        written, called = asyncio.run(asyncio.wait_for(_converse(model, figures), model.timeout))
        verdict, text = review(written, [figures[tool] for tool in called])
    except _Failed:
        raise
    except TimeoutError:
        raise _Failed(Reason.TIMEOUT, f"no account within {model.timeout:g} s") from None
    except aiohttp.ClientError as error:  # Some of these are ValueErrors too.
        raise _Failed(Reason.MODEL_ERROR, type(error).__name__) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _Failed(Reason.INVALID_OUTPUT, "the reply is not a chat completion") from None
    except Exception as error:  # Its text can hold the URL, and so a secret.
        raise _Failed(Reason.MODEL_ERROR, type(error).__name__) from None
    if verdict is Verdict.REJECTED:
        raise _Failed(
            Reason.REJECTED,
            "every sentence has a number that no tool gave" if called else "it called no tool",
        )
    return Account(model.name, figures, text, verdict)


async def _converse(model: LanguageModel, figures: Mapping[str, Figures]) -> tuple[str, set[str]]:
    """The final text, and the tools that were called."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": _INSTRUCTIONS},
        {"role": "user", "content": "Write the report."},
    ]
    called: set[str] = set()
    headers = {"Authorization": f"Bearer {model.token}"} if model.token else {}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
        for _ in range(MOST_STEPS):
            choice = await _complete(session, model, messages)
            message, ended_by = choice["message"], choice.get("finish_reason")
            calls = message.get("tool_calls") or []
            if ended_by not in ("stop", "tool_calls", None) or len(calls) > MOST_CALLS_PER_STEP:
                raise _Failed(
                    Reason.INVALID_OUTPUT, "the answer is incomplete, or calls too many tools"
                )
            if not calls:
                return _text_of(message), called
            messages.append(message)  # Whole: some servers need their own extra fields back.
            for call in calls:
                name = call["function"]["name"]
                called |= {name} & figures.keys()
                result = figures.get(name, {"error": f"the tools are {', '.join(figures)}"})
                content = msgspec.json.encode(result).decode()
                messages.append(
                    {"role": "tool", "tool_call_id": call.get("id", ""), "content": content}
                )
    raise _Failed(Reason.INVALID_OUTPUT, f"no account within {MOST_STEPS} steps")


def _text_of(message: dict[str, Any]) -> str:
    # Some servers leave a reasoning model's thoughts in front of its answer.
    text: str = (message.get("content") or "").rpartition("</think>")[2].strip()
    if not text:
        raise _Failed(Reason.EMPTY_OUTPUT, "it wrote nothing")
    if len(text) > _MOST_CHARACTERS:
        raise _Failed(Reason.INVALID_OUTPUT, "the account is too long")
    if _NOT_PROSE.search(text):
        raise _Failed(Reason.INVALID_OUTPUT, "it wrote thoughts or JSON in place of an account")
    return text


async def _complete(
    session: aiohttp.ClientSession, model: LanguageModel, messages: list[dict[str, Any]]
) -> Any:
    base = urlsplit(model.url)
    path = base.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    url = base._replace(path=path).geturl()
    request = {
        "model": model.name,
        "messages": messages,
        "tools": _TOOLS,
        "max_tokens": MOST_TOKENS_PER_STEP,
    }
    async with session.post(url, json=request, allow_redirects=False) as response:
        if response.status != 200:
            reason = Reason.RATE_LIMITED if response.status == 429 else Reason.MODEL_ERROR
            raise _Failed(reason, f"HTTP {response.status}")
        body = b""
        async for chunk in response.content.iter_any():
            if len(body := body + chunk) > _MOST_REPLY_BYTES:
                raise _Failed(Reason.INVALID_OUTPUT, "the reply is too large")
    return msgspec.json.decode(body)["choices"][0]
