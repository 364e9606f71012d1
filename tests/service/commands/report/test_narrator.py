"""`report --llm-url`, against a scripted OpenAI-compatible server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import free_port, understudy
from understudy.commands.report.text_review import review

HANG = object()


def completion(content=None, tools=(), finish_reason="stop"):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in tools]
    message = {"role": "assistant", "content": content, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": finish_reason}]}


ASKS = completion(
    tools=["summary", "trend", "comparison", "delete_all"], finish_reason="tool_calls"
)


def run(*script, timeout=30, options=("--json",), path="/v1"):
    """The last step is repeated. Prometheus is out of reach, so nearly every figure is null."""
    received, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            received[-1]["path"] = self.path
            step = script[min(len(received), len(script)) - 1]
            if step is HANG:
                released.wait(60)
            elif step is not None:
                self.send_response(step if isinstance(step, int) else 200)
                self.end_headers()
                self.wfile.write(json.dumps(step).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        done = understudy(
            *("report", "--prometheus-url", f"http://127.0.0.1:{free_port()}", *options),
            *("--llm-url", f"http://127.0.0.1:{server.server_port}{path}"),
            *("--llm-model", "small"),
            *("--llm-timeout", timeout, "--llm-token", "hunter2"),
        )
        released.set()
        server.shutdown()
    assert "hunter2" not in done.stdout + done.stderr
    return done.stdout, [json.loads(line) for line in done.stderr.splitlines()], received


def test_the_model_calls_the_tools_and_its_invented_number_is_dropped():
    output, events, received = run(ASKS, completion("Intervals are 95%. Sales rose 12%."))
    account = json.loads(output)
    assert (account["source"], account["verdict"], account["text"]) == (
        "small",
        "revised",
        "Intervals are 95%.",
    )
    assert [event["event"] for event in events] == ["run_completed"]
    results = [json.loads(m["content"]) for m in received[1]["messages"] if m["role"] == "tool"]
    assert results[:3] == list(account["figures"].values()) and "error" in results[3]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([ASKS, HANG], "timeout"),
        ([429], "rate_limited"),
        ([ASKS, 503], "model_error"),
        ([None], "model_error"),
        ([{"choices": []}], "invalid_output"),
        ([completion("x" * 300_000)], "invalid_output"),
        ([ASKS, completion("All is", finish_reason="length")], "invalid_output"),
        ([ASKS, completion("All is well. " * 1000)], "invalid_output"),
        ([ASKS, completion('<tool_call>{"name": "trend"}</tool_call>')], "invalid_output"),
        ([ASKS, completion('<tool_response>\n{"days": 9}\n</tool_response>')], "invalid_output"),
        ([ASKS, completion("<think>What to say?</think>")], "empty_output"),
        ([ASKS], "invalid_output"),
        ([ASKS, completion(" ")], "empty_output"),
        ([ASKS, completion("It served 4,000 widgets.")], "rejected"),
        ([ASKS, completion("## Summary\n**Widgets served:**\n- 4,000 in all")], "rejected"),
        ([completion("All is well.")], "rejected"),
    ],
)
def test_every_failure_ends_in_the_figures_alone(script, reason):
    output, events, received = run(*script, timeout=1 if HANG in script else 30)
    account = json.loads(output)
    assert (account["source"], account["fallback_reason"], account["text"]) == (
        "rule_fallback",
        reason,
        None,
    )
    assert account["figures"]["summary"]["widgets"] is None
    assert [event["event"] for event in events] == ["fallback_started", "run_completed"]
    assert len(received) <= 6


def test_the_url_keeps_its_query_and_thoughts_are_not_shown():
    thinks = completion("<think>Perhaps it is fine.</think> Little is known.")
    output, _, received = run(ASKS, thinks, path="/v1/?api-version=1")
    assert received[0]["path"] == "/v1/chat/completions?api-version=1"
    assert json.loads(output)["text"] == "Little is known."


def test_the_fallback_says_what_it_is_in_text_too():
    assert run(500, options=())[0].startswith("source: rule_fallback (model_error)")


FIGURES = {"day": "2026-03-04", "days": 7, "widgets": 6200, "a_percent": 12.9, "b_percent": [-3.5]}
FIGURES |= {"first_day": "2026-03-02", "warnings": ["It changed (20%), so 1,234 are left out."]}


@pytest.mark.parametrize(
    "sentence",
    [
        "It served 6,200 widgets in seven days.",
        "1. On 2026-03-04, 12.9% were personal.",
        "By March 4th, 2026 about 13 percent were.",
        "One arm fell 3.5%, that is -3.5%.",
        "Between 12.9 and 20%, or 3.5\N{EN DASH}12.9%, were **12.9**% or 3.5 percentage points.",
        "From March 2-4, 2026, or 2 to 4 March, or in March 2026, 1,234 were left out.",
        "It served 6,200 and 12.9% fell back.",
        "The a_percent was 12.9 on the whole.",
        "The fallback_percent was 12.9% on Mar 2 and 6200 widgets were served.",
    ],
)
def test_a_number_may_be_rounded_or_spelled(sentence):
    assert review(sentence, [FIGURES]) == ("ok", sentence)


@pytest.mark.parametrize(
    "claim",
    [
        *("6,201 widgets", "7% of them", "12.9 widgets", "12.95%", "+3.5%", "-12.9%", "7k widgets"),
        *("7 million", "7 times more", "twice as many", "nine days", "forty widgets", "½ of them"),
        *("on 2026-03-07", "in 2025", "６２０１ widgets", "1e7 widgets", "one percent", "9" * 99),  # noqa: RUF001
        *("on March 7", "on 7 March", "in March 2% of them", "in April 2026", "on March 4, 2025"),
        *("**7**% of them", "7 pct", "7\N{FULLWIDTH PERCENT SIGN}", "7 to 12.9%", "7 bn", "7,7"),
        *("\N{EN DASH}12.9%", "7\N{MULTIPLICATION SIGN} more", "one in seven", "a sixth", "7/7"),
        *("seven-fold gains", "7만", "rates of 13"),
    ],
)
def test_any_other_number_costs_its_sentence(claim):
    assert review(f"It is fine! There were {claim}.", [FIGURES]) == ("revised", "It is fine!")
