"""Installs django-oscar, Vendure and Medusa, places orders in them, and saves their databases.

    python -m tests.shops.rebuild FOLDER [SHOP…]

FOLDER keeps the installations (about 1.5 GB). It needs Node.js 22.22 or later, PostgreSQL and
MariaDB. The results replace those in dumps/, which test_platforms.py reads.
"""

import json
import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from tests.shops.plan import PLAN
from tests.support import databases

HERE = Path(__file__).parent
DUMPS = HERE / "dumps"
DATABASES = {
    "oscar": ["postgresql", "mysql", "sqlite"],
    "vendure": ["postgresql", "mysql", "sqlite"],
    "medusa": ["postgresql"],
}
NPM_INSTALL = "npm install --silent --ignore-scripts --prefix ."
INSTALL = {
    "oscar": "python3 -m venv venv && venv/bin/pip install --quiet "
    "'django-oscar[sorl-thumbnail]==4.2.1' 'psycopg[binary]' pymysql",
    "vendure": f"{NPM_INSTALL} @vendure/core@3.8.2 @vendure/create@3.7.3 pg mysql2 sql.js",
    "medusa": f"{NPM_INSTALL} @medusajs/medusa@2.23.1 @medusajs/framework@2.23.1 "
    "@medusajs/cli@2.23.1",
}
SEED = {
    "oscar": 'venv/bin/python oscar_shop.py "$DATABASE_URL" plan.json facts.json',
    "vendure": 'node vendure_shop.js "$DATABASE_URL" plan.json facts.json',
    "medusa": "npx medusa db:migrate --execute-all-links && "
    "npx medusa exec ./medusa_shop.js plan.json facts.json",
}
NO_TELEMETRY = {"MEDUSA_DISABLE_TELEMETRY": "true", "VENDURE_DISABLE_TELEMETRY": "true"}


def output_of(*command, **variables):
    return subprocess.check_output(command, text=True, env=os.environ | variables)


@contextmanager
def empty_database(kind, folder):
    """Its address, and a function that returns its contents as SQL."""
    if kind == "postgresql":
        with databases.postgresql() as (url, _):
            flags = ["--no-owner", "--inserts", "--exclude-table-data=(session|workflow_execution)"]
            yield url, lambda: output_of("pg_dump", *flags, url)
    elif kind == "mysql":
        with databases.mariadb() as (url, _):
            flags = ["--no-defaults", "-ureader", "-h127.0.0.1", f"-P{urlsplit(url).port}", "shop"]
            yield url, lambda: output_of("mariadb-dump", *flags, MYSQL_PWD=databases.PASSWORD)
    else:
        (file := folder / "shop.db").unlink(missing_ok=True)

        def dump():
            with closing(sqlite3.connect(file)) as connection:
                return "\n".join(connection.iterdump())

        yield f"sqlite:///{file}", dump


def rebuild(shop, folder):
    def shell(command, **variables):
        environment = os.environ | NO_TELEMETRY | {"TZ": "UTC"} | variables
        subprocess.run(command, shell=True, check=True, cwd=folder, env=environment)

    folder.mkdir(parents=True, exist_ok=True)
    shell(INSTALL[shop])
    for script in (HERE / "seed").glob(f"{shop}*"):
        shutil.copy(script, folder)
    (folder / "plan.json").write_text(json.dumps(PLAN))
    for kind in DATABASES[shop]:
        (folder / "facts.json").unlink(missing_ok=True)
        with empty_database(kind, folder) as (url, dump):
            shell(SEED[shop], DATABASE_URL=url)
            saved = json.loads((folder / "facts.json").read_text())
            saved |= {"finished_at": datetime.now(UTC).isoformat(), "sql": dump()}
        (DUMPS / f"{shop}-{kind}.json.xz").write_bytes(lzma.compress(json.dumps(saved).encode()))


if __name__ == "__main__":
    installations, *shops = sys.argv[1:]
    for name in shops or DATABASES:
        rebuild(name, Path(installations).resolve() / name)
