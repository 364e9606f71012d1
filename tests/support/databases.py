"""PostgreSQL, MariaDB and an S3 server (SeaweedFS), each on loopback with a password."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from tests.support.processes import Server, eventually, free_port
from tests.support.tools import require

PASSWORD = "s3cr3t/p@ss:w#rd"
LOGIN = f"reader:{quote(PASSWORD, safe='')}"
BUCKET = "shop"


@contextmanager
def _folder():
    """Not under pytest's own, which a server that runs as another user cannot enter."""
    with tempfile.TemporaryDirectory(prefix="understudy-test-") as name:
        yield Path(name)


def _program(name, *folders):
    """Debian keeps these off an ordinary user's PATH."""
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or require(name)


def _once_ready(connect, errors):
    def attempt():
        with suppress(errors):
            return connect()

    return eventually(attempt, within=120)


@contextmanager
def postgresql():
    """Its address, and a connection that may write."""
    import psycopg

    postgres = Path(_program("postgres", *Path("/usr/lib/postgresql").glob("*/bin")))
    port, unprivileged = free_port(), []
    with _folder() as folder:
        (folder / "password").write_text(PASSWORD)
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
            unprivileged = ["setpriv", *ids]
        data = ["-D", folder / "data"]
        setup = ["-U", "reader", "--pwfile", folder / "password", "-A", "scram-sha-256", "-N"]
        initdb = [*unprivileged, postgres.with_name("initdb"), *data, *setup, "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, cwd=folder)
        command = [*unprivileged, postgres, *data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        url = f"postgresql://{LOGIN}@127.0.0.1:{port}/postgres"
        with Server(command, port, folder / "log") as server:
            with _once_ready(lambda: psycopg.connect(url, autocommit=True), psycopg.Error) as admin:
                yield url, admin
            server.process.terminate()  # Killed, it would leave shared memory behind.
            server.process.wait()


@contextmanager
def mariadb(*options):
    """Its address, and a cursor that may write."""
    import pymysql

    mariadbd, port = _program("mariadbd", "/usr/sbin"), free_port()
    with _folder() as folder:
        common = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-log-file-size=8M"]
        common += ["--user=root"] if os.getuid() == 0 else []
        subprocess.run([require("mariadb-install-db"), *common], check=True, capture_output=True)
        (folder / "init.sql").write_text(
            "CREATE DATABASE shop CHARACTER SET utf8mb4;\n"
            f"CREATE USER reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            f"CREATE USER locked@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' ACCOUNT LOCK;\n"
            "GRANT ALL ON shop.* TO reader@'127.0.0.1';\n"
        )
        command = [mariadbd, *common, "--bind-address=127.0.0.1", f"--port={port}"]
        command += [f"--socket={folder / 'socket'}", f"--init-file={folder / 'init.sql'}"]
        command += ["--skip-name-resolve", "--default-time-zone=+09:00", *options]
        login = {"user": "reader", "password": PASSWORD, "database": "shop", "autocommit": True}
        with (
            Server(command, port, folder / "log"),
            _once_ready(
                lambda: pymysql.connect(host="127.0.0.1", port=port, **login), pymysql.Error
            ) as admin,
        ):
            yield f"mysql://{LOGIN}@127.0.0.1:{port}/shop", admin.cursor()


def aws_settings(port):
    """All that a client would look for, so that it asks nothing but this port."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "reader",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def seaweedfs(patch):
    """A client that may write. `patch` is a MonkeyPatch, in which its settings are made."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    weed, port = require("weed"), free_port()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    with _folder() as folder:
        keys = [{"accessKey": "reader", "secretKey": PASSWORD}]
        identity = {"name": "reader", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [weed, f"-logdir={folder}", "server", f"-dir={folder}", "-ip=127.0.0.1"]
        command += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.minFreeSpace=0"]
        command += ["-master.peers=none"]  # Or it would spend 20 seconds electing itself.
        command += ["-s3", f"-s3.config={folder / 's3.json'}", f"-s3.port={port}"]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=1024", "-volume.max=20"]
        command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
        for part in ("master", "volume", "filer", "s3"):
            command.append(f"-{part}.port.grpc={free_port()}")
        command += [f"-{part}.localSocket={folder / part}.sock" for part in ("filer", "s3")]
        with Server(command, port, folder / "log"):
            for name, value in aws_settings(port).items():
                patch.setenv(name, value)
            client = boto3.Session().client("s3")
            _once_ready(lambda: client.create_bucket(Bucket=BUCKET), (BotoCoreError, ClientError))
            yield client
