"""Refilling a wiped Redis from a gateway's state folder."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from redis import Redis
from redis.client import Pipeline

from understudy.store import keys, records, versions
from understudy.store.state_folder import StateFolder
from understudy_models.errors import UserError


def restore(redis: Redis, state_dir: Path) -> tuple[list[str], list[str]]:
    """Adds what Redis lacks and overwrites nothing newer. Returns what was done, and problems."""
    saved_records, saved_versions, problems = StateFolder(state_dir).load()
    if not (saved_records or saved_versions):
        raise UserError("; ".join(problems) or f"{state_dir} holds no gateway's copy")

    def merge(transaction: Pipeline) -> None:
        merged = records.read(transaction).merge(saved_records)
        token = records.read_token(transaction)
        transaction.multi()
        records.put(transaction, token, merged)

    redis.transaction(merge, keys.HEADS)
    done = [f"Merged {len(saved_records)} blocks, switches and other records."]
    for version in sorted(saved_versions, key=lambda version: version.manifest.kind):
        kind, store = version.manifest.kind, version.manifest.store
        live_id = versions.live_id(redis, kind, store)
        with suppress(versions.Corrupt):
            if live := versions.live(redis, kind, store):
                live.part(versions.SERVED)
                done.append(f"Kept the {kind} that Redis has for store {store!r}.")
                continue
        replacing = versions.Version(replace(version.manifest, previous=live_id), version.archive)
        versions.publish(redis, [replacing], "restore")
        done.append(f"Restored the {kind} of store {store!r}: {version.manifest.id}.")
    return done, problems
