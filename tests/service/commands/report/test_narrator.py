"""`report --llm-url`, against a scripted OpenAI-compatible server."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.support.processes import free_port, understudy
from understudy.commands.report.chat import LanguageModel
from understudy.commands.report.facts import Fact
from understudy.commands.report.narrator import narrate

HANG, HANG_UP = object(), object()
FACTS = [Fact("Revenue is unclear.", essential=True), Fact("Clicks fell."), Fact("Timeouts rose.")]


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}]}


@contextmanager
def serving(reply):
    """Yields the server's URL, and a list of the requests that it gets."""
    received, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append(SimpleNamespace(body=body, path=self.path, headers=self.headers))
            if reply is HANG:
                released.wait(60)
            elif reply is not HANG_UP:
                self.send_response(reply[0])
                self.end_headers()
                with suppress(OSError):
                    self.wfile.write(json.dumps(reply[1]).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        released.set()
        server.shutdown()


def ask(url, timeout=30):
    events = []
    log = SimpleNamespace(emit=lambda event, **_: events.append(event))
    narration = narrate(LanguageModel(url, "small", "hunter2", timeout), FACTS, log)
    assert events == ["fallback_started"] * (narration.text is None) + ["run_completed"]
    return narration


def narrated(reply):
    with serving(reply) as (url, _):
        return ask(url, timeout=0.2 if reply is HANG else 30)


@pytest.mark.parametrize("answer", ["F3\nF1", "F3, F1.", "1. **F3**\n2. **F1**", "- [f3]\n- [f1]"])
def test_the_model_chooses_and_orders_the_facts(answer):
    narration = narrated(completion(answer))
    assert (narration.source, narration.verdict) == ("small", "ok")
    assert narration.text == "Timeouts rose.\nRevenue is unclear."


def test_an_essential_fact_cannot_be_left_out():
    assert narrated(completion("F2")).text == "Clicks fell.\nRevenue is unclear."


@pytest.mark.parametrize(
    "rest",
    [
        ": Recommendations raised revenue by 3.1%.",
        ": Recommendations raised revenue.",
        *(": The click rate was 95%.", ": Up a twentieth.", ": Zwanzig Prozent mehr.", ": 三成"),
        *("\nRevenue rose.", "\nF9", "\nF1", ": See https://example.test/x", "\x1b[2J"),
    ],
    ids=ascii,
)
def test_nothing_but_a_choice_of_facts_is_ever_shown(rest):
    narration = narrated(completion(f"F1{rest}"))
    assert (narration.verdict, narration.text) == ("revised", "Revenue is unclear.")


@pytest.mark.parametrize(
    "reply",
    [
        *(completion("F1", ending) for ending in ("eos", "eos_token", "end_turn", None)),
        completion([{"type": "text", "text": "F"}, {"type": "text", "text": "1"}]),
        completion([{"type": "thinking", "thinking": [{"text": "F2"}]}, {"text": "F1"}]),
        completion("<think>\nF2: Perhaps.\n</think>\nF1"),
    ],
)
def test_servers_differ_in_how_they_answer(reply):
    narration = narrated(reply)
    assert (narration.verdict, narration.text) == ("ok", "Revenue is unclear.")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (HANG, "timeout"),
        (HANG_UP, "model_error"),
        ((429, {}), "rate_limited"),
        ((503, {}), "model_error"),
        ((200, {"choices": []}), "invalid_output"),
        ((200, []), "invalid_output"),
        (completion("F1: " + "x" * 2**20), "invalid_output"),
        (completion("F1: All is", "length"), "invalid_output"),
        (completion("<think>\nF1: What to say?"), "empty_output"),
        (completion(" "), "empty_output"),
        (completion(None, "tool_calls"), "empty_output"),
        (completion("Recommendations raised revenue by 3.1%."), "rejected"),
        (completion("All is well."), "rejected"),
    ],
    ids=range(13),
)
def test_every_failure_leaves_no_text(reply, reason):
    narration = narrated(reply)
    assert (narration.source, narration.fallback_reason) == ("rule_fallback", reason)
    assert narration.text is None


def test_the_server_s_error_is_quoted_without_secrets():
    error = {"error": {"message": "Keys hunter2 and 0123456789\nare wrong.", "code": "key"}}
    with serving((401, error)) as (url, _):
        detail = ask(f"{url}/v1?key=0123456789").fallback_detail
    assert detail == "HTTP 401 Keys [secret] and [secret] are wrong."


def test_the_request_holds_nothing_that_some_servers_refuse_and_keeps_the_url_s_query():
    with serving(completion("F1")) as (url, received):
        ask(f"{url}/v1/?api-version=1")
    (request,) = received
    assert request.path == "/v1/chat/completions?api-version=1"
    assert request.headers["Authorization"] == "Bearer hunter2"
    assert request.body.keys() == {"model", "messages"}
    assert "F2: Clicks fell." in request.body["messages"][0]["content"]


def test_proxy_variables_are_followed(monkeypatch):
    with serving(completion("F1")) as (proxy, proxied), serving(completion("F1")) as (url, direct):
        monkeypatch.setenv("http_proxy", proxy)
        for exceptions in ("other.test", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exceptions)
            assert ask(url).verdict == "ok"
    assert [request.path for request in proxied] == [f"{url}/chat/completions"]
    assert len(direct) == 1


def command(reply, *options):
    """Prometheus is out of reach, so the only fact is that there are no counts."""
    with serving(reply) as (url, _):
        done = understudy(
            *("report", "--prometheus-url", f"http://127.0.0.1:{free_port()}", *options),
            *("--llm-url", url, "--llm-model", "small", "--llm-token", "hunter2"),
        )
    assert json.loads(done.stderr.splitlines()[-1])["event"] == "run_completed"
    return done.stdout


def test_the_command_s_json_has_the_facts_and_none_of_the_model_s_words():
    printed = command(completion("F1: Revenue rose."), "--json")
    output = json.loads(printed)
    assert output["text"] == "No counts of widgets or clicks are available."
    assert (output["verdict"], output["figures"]["summary"]["widgets"]) == ("revised", None)
    assert "Revenue rose" not in printed


def test_the_command_s_fallback_says_what_it_is_and_why():
    assert command((500, {"error": "out of memory"})).splitlines()[:2] == [
        "source: rule_fallback (model_error). These are the figures alone.",
        "small: HTTP 500 out of memory",
    ]
