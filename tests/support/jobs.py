"""The data team's commands, run in this process against a real Redis."""

import json

from click.testing import CliRunner

from tests.support.exports import AS_OF
from understudy.cli import understudy


class Commands:
    def __init__(self, redis_server):
        self.url = redis_server.url

    def run(self, *words):
        words = [*map(str, words), "--redis-url", self.url]
        return CliRunner().invoke(understudy, words, catch_exceptions=False)

    def report(self, *words):
        result = self.run(*words, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def refresh(self, *words, as_of=AS_OF):
        return self.report("bestsellers", "refresh", *words, "--as-of", as_of)

    def update(self, *words):
        return self.report("catalog", "update", *words)

    def shown(self, *words):
        return self.report("bestsellers", "show", *words)["product_ids"]
