"""Downloads a shop's exports from S3-compatible storage, and reads and writes model files there."""

import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial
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
# Temporary errors, besides every 5xx: the object changed since it was listed, a timeout, or
# throttling.
_TEMPORARY = ("PreconditionFailed", "NoSuchKey", "RequestTimeout", "SlowDown", "TooManyRequests")


def download(address: Address, folder: Path) -> dict[Path, str]:
    """Downloads an object or a prefix. Returns the local file or folder and its display name."""
    bucket, key = bucket_and_key(address)
    name = f"s3://{bucket}/{key}"
    with _explaining_errors(name):
        client = boto3.Session().client("s3", config=_CONFIG)
        root = _Bucket(client, bucket, name).download(key, folder)
    return {folder / root: f"s3://{bucket}/{root}".rstrip("/")}


@contextmanager
def _explaining_errors(name: str, harmless: Collection[str] = ()) -> Iterator[None]:
    """Turns boto3's errors into UserError or TryAgain, and suppresses the codes in `harmless`."""
    try:
        yield
    except exceptions.ClientError as error:
        # The server's message can quote the access key, so only its code is shown.
        code = error.response["Error"].get("Code")
        if code in harmless:
            return
        temporary = (
            code in _TEMPORARY or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
        )
        raise (TryAgain if temporary else UserError)(f"{name}: the server said {code}") from None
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


class Objects:
    """The objects under one prefix of a bucket. Keys are relative to the prefix."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix
        self._explained = partial(_explaining_errors, f"s3://{bucket}/{prefix}".rstrip("/"))
        with self._explained():
            self._client = boto3.Session().client("s3", config=_CONFIG)

    def read(self, key: str) -> tuple[bytes, str] | None:
        """Returns the object's content and ETag, or None if the object does not exist."""
        with self._explained(["NoSuchKey"]):
            found = self._client.get_object(**self._at(key))
            return found["Body"].read(), found["ETag"]
        return None

    def download(self, key: str, path: Path) -> bool:
        """Saves the object to `path`. Returns False if the object does not exist."""
        with self._explained(["NoSuchKey"]):
            _save(self._client.get_object(**self._at(key)), path)
            return True
        return False

    def upload(self, key: str, path: Path) -> None:
        with self._explained(), path.open("rb") as file:
            self._client.put_object(**self._at(key), Body=file)

    def replace(self, key: str, content: bytes, etag: str | None) -> None:
        """Writes the object only if it has this ETag or, given None, does not exist yet."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._explained(["PreconditionFailed", "ConditionalRequestConflict"]):
            self._client.put_object(**self._at(key), Body=content, **condition)

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.delete_object(**self._at(key))

    def listed(self, start: str) -> dict[str, datetime]:
        """Each key that begins with `start`, with its modification time."""
        with self._explained():
            entries = _listed(self._client, self._bucket, self._prefix + start)
            return {e["Key"].removeprefix(self._prefix): e["LastModified"] for e in entries}

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}


class _Bucket:
    def __init__(self, client: Any, bucket: str, name: str) -> None:
        self._client, self._bucket, self._name = client, bucket, name

    def download(self, key: str, folder: Path) -> str:
        """Saves objects under `folder` by their keys. Returns the key or prefix that holds them."""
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
        """The object's ETag, or None. Uses HEAD, since the user may lack permission to list."""
        if not key or key.endswith("/"):
            return None
        try:
            found = self._client.head_object(Bucket=self._bucket, Key=key)
        except exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (400, 403, 404):
                return None  # The caller then tries a listing, whose error gives a reason.
            raise
        return str(found["ETag"]) if found["ContentLength"] else None

    def _exports_under(self, key: str) -> tuple[str, dict[str, str]]:
        fixed, star, _ = key.partition("*")
        root = fixed.rpartition("/")[0] if star else key.rstrip("/")
        prefix = f"{root}/" if root else ""
        versions = {
            entry["Key"]: entry["ETag"] for entry in _listed(self._client, self._bucket, prefix)
        }
        lake_tables.refuse_among(versions, self._name)
        table = re.sub(r"([^/]*=[^/]*/)+$", "", prefix)
        for log in lake_tables.LOG_FOLDERS if table != prefix else ():
            if next(_listed(self._client, self._bucket, f"{table}{log}/"), None):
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

    def _get(self, key: str, version: str, folder: Path) -> None:
        _save(self._client.get_object(Bucket=self._bucket, Key=key, IfMatch=version), folder / key)


def _listed(client: Any, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        yield from page.get("Contents", ())


def _save(response: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(response["Body"].iter_chunks(2**20))
