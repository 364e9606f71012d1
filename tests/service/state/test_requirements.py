import pytest

from tests.support.exports import write
from tests.support.jobs import Commands
from tests.support.processes import RedisServer
from understudy_models.errors import UserError


@pytest.mark.parametrize("command", ["WATCH", "MULTI", "TIME"])
def test_a_missing_command_is_named_at_start_up(start, tmp_path, command):
    products = write(tmp_path / "products.csv", [["sku", "category"], ["A", "x"]])
    with RedisServer(tmp_path, "--rename-command", command, "") as server:
        assert command in start(url=server.url).problems["redis_lacks_commands"]
        with pytest.raises(UserError, match=f"lacks.*{command}"):
            Commands(server).update(products, "--full")
        assert "redis_lacks_commands" in Commands(server).run("status", "--json").stdout
