from pathlib import Path

import pytest

from understudy.cli import understudy
from understudy.commands.common.options import settings_of
from understudy.local.discovery import Addresses, default_state_dir, publish
from understudy_models.errors import UserError

show = understudy.commands["bestsellers"].commands["show"]
recommend, serve = understudy.commands["recommend"], understudy.commands["serve"]


@pytest.fixture
def config(tmp_path):
    (config := tmp_path / "shop.toml").touch()
    return config


def started(config, state_dir, in_file=None):
    addresses = Addresses(f"unix://{state_dir}/redis.sock", "127.0.0.1", 1234, [])
    publish(addresses, state_dir, config, in_file)
    return addresses.redis_url


def redis_url(config, command=show, **flags):
    return settings_of(command, {"config": config, **flags})["redis_url"]


def test_commands_find_the_latest_run_wherever_its_folder_is(config, tmp_path):
    for state_dir in (default_state_dir(config), tmp_path / "flag", default_state_dir(config)):
        assert started(config, state_dir) == redis_url(config)


def test_a_folder_that_the_file_names_needs_no_link(config, tmp_path):
    config.write_text(f'state_dir = "{tmp_path}/state"')
    assert started(config, tmp_path / "state", f"{tmp_path}/state") == redis_url(config)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shop.toml", "state"]


def test_the_file_overrides_all_but_where_to_call_and_a_server_joins_nothing(config):
    own = started(config, default_state_dir(config))
    assert redis_url(config, serve) != own
    config.write_text('redis_url = "redis://named"\nport = 0')
    assert redis_url(config) == "redis://named"
    assert settings_of(recommend, {"config": config})["port"] == 1234


def test_another_user_is_refused_and_not_sent_to_the_default_redis(config, monkeypatch):
    def forbidden(_path):
        raise PermissionError

    started(config, default_state_dir(config))
    monkeypatch.setattr(Path, "read_bytes", forbidden)  # Permissions do not bind root.
    with pytest.raises(UserError, match="as the folder's owner"):
        redis_url(config)
    assert redis_url(config, redis_url="redis://named") == "redis://named"
