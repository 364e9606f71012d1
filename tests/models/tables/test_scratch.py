import subprocess
import sys

from understudy_models.tables.scratch import scratch_folder

KILLED = """
import os
from understudy_models.tables.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "orders.csv").write_text("ann@example.com")
    os._exit(1)
"""


def test_the_next_run_removes_what_a_killed_one_left_and_no_more(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    (mine := tmp_path / "understudy-orders-2026").mkdir()
    with scratch_folder() as running:
        subprocess.run([sys.executable, "-c", KILLED], check=False)
        assert list(tmp_path.glob("*/orders.csv"))
        with scratch_folder() as following:
            assert set(tmp_path.iterdir()) == {mine, running, following}
    assert list(tmp_path.iterdir()) == [mine]
