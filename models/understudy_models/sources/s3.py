"""S3, or a server that speaks its API: downloads of exports, and single objects for the models."""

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
# Replaced or removed since it was listed, timed out, or throttled. So is every 5xx.
_PASSING = ("PreconditionFailed", "NoSuchKey", "RequestTimeout", "SlowDown", "TooManyRequests")


def download(address: Address, folder: Path) -> dict[Path, str]:
    """The copy, a file or a folder, with the name to show for it."""
    bucket, key = bucket_and_key(address)
    name = f"s3://{bucket}/{key}"
    with _explaining_errors(name):
        client = boto3.Session().client("s3", config=_CONFIG)
        root = _Bucket(client, bucket, name).download(key, folder)
    return {folder / root: f"s3://{bucket}/{root}".rstrip("/")}


@contextmanager
def _explaining_errors(name: str, harmless: Collection[str] = ()) -> Iterator[None]:
    """Suppresses the error codes in `harmless`."""
    try:
        yield
    except exceptions.ClientError as error:
        # The server's message can quote the access key, so only its code is shown.
        code = error.response["Error"].get("Code")
        if code in harmless:
            return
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


class Objects:
    """Those under one prefix, by the rest of their keys."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix
        self._explained = partial(_explaining_errors, f"s3://{bucket}/{prefix}".rstrip("/"))
        with self._explained():
            self._client = boto3.Session().client("s3", config=_CONFIG)

    def read(self, key: str) -> tuple[bytes, str] | None:
        """The content and the ETag, if the object exists."""
        with self._explained(["NoSuchKey"]):
            found = self._client.get_object(**self._at(key))
            return found["Body"].read(), found["ETag"]
        return None

    def download(self, key: str, path: Path) -> bool:
        """Whether the object exists."""
        with self._explained(["NoSuchKey"]):
            _save(self._client.get_object(**self._at(key)), path)
            return True
        return False

    def upload(self, key: str, path: Path) -> None:
        with self._explained(), path.open("rb") as file:
            self._client.put_object(**self._at(key), Body=file)

    def replace(self, key: str, content: bytes, etag: str | None) -> None:
        """Does nothing unless the object has that ETag or, given None, does not exist."""
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        with self._explained(["PreconditionFailed", "ConditionalRequestConflict"]):
            self._client.put_object(**self._at(key), Body=content, **condition)

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.delete_object(**self._at(key))

    def listed(self, start: str) -> dict[str, datetime]:
        """When each was written."""
        with self._explained():
            entries = _listed(self._client, self._bucket, self._prefix + start)
            return {e["Key"].removeprefix(self._prefix): e["LastModified"] for e in entries}

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}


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
