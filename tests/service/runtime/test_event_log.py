import json
import os

from understudy.runtime.event_log import MOST_WAITING, EventLog


def test_a_blocked_pipe_drops_whole_lines_and_counts_them():
    reader, writer = os.pipe()
    dropped, sent = [], MOST_WAITING * 2
    with os.fdopen(reader) as pipe, EventLog(writer) as log:
        log.on_dropped = dropped.append
        for number in range(sent):
            log.emit("e", number=number, text="a\nb")
        numbers = [json.loads(pipe.readline())["number"] for _ in range(sent - sum(dropped))]
    os.close(writer)
    assert dropped and numbers == sorted(set(numbers))


def test_a_lasting_problem_is_logged_when_it_starts_and_when_it_ends(tmp_path):
    with (tmp_path / "log").open("w") as file, EventLog(file.fileno()) as log:
        for problems in [{"redis": "down"}] * 3 + [{}] * 2:
            log.track("store", problems)
    lines = (tmp_path / "log").read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["problem_started", "problem_ended"]
