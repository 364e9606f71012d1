"""Downloads an object, a prefix or a pattern from S3, or from a server that speaks its API."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore import exceptions  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]

from understudy_models.errors import TryAgain, UserError
from understudy_models.sources import lake_tables
from understudy_models.sources.address import Address, bucket_and_key
from understudy_models.tables.file_tables import is_export

_AT_ONCE = 8
_CONFIG = Config(
    connect_timeout=10,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=_AT_ONCE,
)
_NO_ANSWER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)
# Replaced or removed since it was listed, timed out, or throttled. So is every 5xx.
_PASSING = ("PreconditionFailed", "NoSuchKey", "RequestTimeout", "SlowDown", "TooManyRequests")


def download(address: Address, folder: Path) -> dict[Path, str]:
    """The copy, a file or a folder, with the name to show for it."""
    bucket, key = bucket_and_key(address)
    name = f"s3://{bucket}/{key}"
    try:
        client = boto3.Session().client("s3", config=_CONFIG)
        root = _Bucket(client, bucket, name).download(key, folder)
    except exceptions.ClientError as error:
        # The server's message can quote the access key, so only its code is shown.
        code = error.response["Error"].get("Code")
        passing = code in _PASSING or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
        raise (TryAgain if passing else UserError)(f"{name}: the server said {code}") from None
    except exceptions.SSLError:
        raise UserError(f"{name}: TLS failed; AWS_CA_BUNDLE names a private authority") from None
    except _NO_ANSWER as error:
        raise TryAgain(f"{name}: the server did not answer ({type(error).__name__})") from None
    except exceptions.NoCredentialsError:
        raise UserError(
            f"{name}: no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_PROFILE"
        ) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise UserError(f"{name}: check the AWS_* settings ({type(error).__name__})") from None
    return {folder / root: f"s3://{bucket}/{root}".rstrip("/")}


class _Bucket:
    def __init__(self, client: Any, bucket: str, name: str) -> None:
        self._client, self._bucket, self._name = client, bucket, name

    def download(self, key: str, folder: Path) -> str:
        """Keys become paths under the folder. Returns the one that holds all that was asked for."""
        if version := self._version_of(key):
            root, versions = key, {key: version}
        else:
            root, versions = self._exports_under(key)
        if any(part in ("", ".", "..") for found in versions for part in found.split("/")):
            raise UserError(f"{self._name} has a key with `..` or `//` in it, which is not read")
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda found: self._get(found, versions[found], folder), versions))
        return root

    def _version_of(self, key: str) -> str | None:
        """Asks without listing, which a reader of one object may have no right to."""
        if not key or key.endswith("/"):
            return None
        try:
            found = self._client.head_object(Bucket=self._bucket, Key=key)
        except exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (400, 403, 404):
                return None  # The listing says why, which an answer to HEAD does not.
            raise
        return str(found["ETag"]) if found["ContentLength"] else None

    def _exports_under(self, key: str) -> tuple[str, dict[str, str]]:
        fixed, star, _ = key.partition("*")
        root = fixed.rpartition("/")[0] if star else key.rstrip("/")
        prefix = f"{root}/" if root else ""
        versions = {entry["Key"]: entry["ETag"] for entry in self._listed(prefix)}
        lake_tables.refuse_among(versions, self._name)
        table = re.sub(r"([^/]*=[^/]*/)+$", "", prefix)
        for log in lake_tables.LOG_FOLDERS if table != prefix else ():
            if next(self._listed(f"{table}{log}/"), None):
                lake_tables.refuse_among([log], self._name)
        wanted = {
            found: version
            for found, version in versions.items()
            if not found.endswith("/")
            and is_export(PurePosixPath(found.removeprefix(prefix)))
            and (not star or fnmatchcase(found, key) or fnmatchcase(found, f"{key.rstrip('/')}/*"))
        }
        if not wanted:
            raise UserError(f"{self._name} is not there, is empty, or holds no export")
        return root, wanted

    def _listed(self, prefix: str) -> Iterator[dict[str, Any]]:
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._bucket, Prefix=prefix):
            yield from page.get("Contents", ())

    def _get(self, key: str, version: str, folder: Path) -> None:
        body = self._client.get_object(Bucket=self._bucket, Key=key, IfMatch=version)["Body"]
        path = folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(body.iter_chunks(2**20))
