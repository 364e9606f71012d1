import json

import pytest

from tests.support.exports import PLAIN
from tests.support.processes import free_port, understudy
from understudy.commands.common.failures import ending_in_json

REFRESH = ("bestsellers", "refresh")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ((*REFRESH, "nowhere.csv"), 1, "is not there"),
        ((*REFRESH, PLAIN, "--colour"), 2, "No such option"),
        ((*REFRESH, PLAIN, "--redis-url", "redis://:s3cr3t@127.0.0.1:{closed}"), 75, "Redis at"),
        ((*REFRESH, "postgresql://me:s3cr3t@127.0.0.1:{closed}/shop"), 75, "refused"),
        (("bestsellers", "postgresql://me:s3cr3t@127.0.0.1/shop"), 2, "No such command"),
        (("catalog", "rollback"), 1, "to go back to"),
    ],
)
def test_a_failure_is_one_object_with_its_cause(redis_server, words, status, cause):
    words = [str(word).replace("{closed}", str(free_port())) for word in words]
    done = understudy(*words, "--json", check=False, env={"UNDERSTUDY_REDIS_URL": redis_server.url})
    report = json.loads(done.stdout)
    assert (done.returncode, report["exit_status"]) == (status, status)
    assert cause in report["error"] and cause in done.stderr
    assert "s3cr3t" not in done.stdout + done.stderr


def test_a_refusal_keeps_its_report(redis_server):
    done = understudy(*REFRESH, PLAIN, "--json", "--redis-url", redis_server.url, check=False)
    report = json.loads(done.stdout)
    assert (done.returncode, report["published"]) == (1, False)
    assert "no sales" in report["error"] and report["account"]["lines"]


def test_a_bug_is_reported_too_and_keeps_its_traceback(capsys):
    with pytest.raises(ZeroDivisionError):
        ending_in_json(lambda: 1 // 0)
    assert "ZeroDivisionError" in json.loads(capsys.readouterr().out)["error"]
