"""The dashboard, type-checked against Grafana's published schema."""

import subprocess
from pathlib import Path

import pytest

from tests.support.dashboard import DASHBOARD
from tests.support.node import installed


@pytest.mark.slow
def test_the_dashboard_fits_grafana_s_schema_and_a_misspelt_one_does_not(tmp_path):
    home = installed(Path(__file__).with_name("dashboard_schema"), tmp_path)
    real = DASHBOARD.read_text()
    dashboards = {
        "real.ts": real,
        "wrong_key.ts": real.replace('"fillOpacity"', '"fillOpacty"'),
        "wrong_value.ts": real.replace('"value_and_name"', '"both"'),
    }
    for name, dashboard in dashboards.items():
        source = f'export const dashboard: import("./types").Dashboard = {dashboard}'
        (home / name).write_text(source)
    command = [home / "node_modules/.bin/tsc", "--noEmit", "--strict", "--skipLibCheck"]
    done = subprocess.run([*command, *dashboards], cwd=home, capture_output=True, text=True)
    errors = [line for line in done.stdout.splitlines() if ": error " in line]
    faulty = {line.partition("(")[0] for line in errors}
    assert faulty == {"wrong_key.ts", "wrong_value.ts"}, done.stdout + done.stderr
