"""A server's copy of each store's live versions. Only a person's rollback takes it back in time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs
from redis import Redis

from understudy.commands.bestsellers.guard import release_findings
from understudy.commands.catalog.guard import repeats_older_file, replacement_findings
from understudy.state.lists import Lists
from understudy.state.redis import versions
from understudy.state.redis.heads import Head, Heads, Place, head_in
from understudy.state.redis.stamps import later_despite_stamps, present
from understudy.state.redis.versions import CATALOG, LISTS, Corrupt, Release
from understudy.state.replica.leftovers import Leftovers
from understudy_models.catalog.assortment import Assortment
from understudy_models.table_lines import Pause

_RETRY_CORRUPT_SECONDS = 5
# Releases that have stood this long are trusted above a copy from before them.
_ESTABLISHED_SECONDS = 7 * 86400


@dataclass(frozen=True)
class LoadedRelease:
    release: Release
    content: Any  # Lists or Assortment

    def under(self, head: Head) -> "LoadedRelease":
        return replace(self, release=Release(head, self.release.version))


class VersionCopy:
    def __init__(self, now: Callable[[], float], pause: Pause) -> None:
        self.held: dict[Place, LoadedRelease] = {}
        self.behind: dict[Place, Head | None] = {}  # What Redis has, where this copy is later.
        self.leftovers = Leftovers()
        self._now, self._pause = now, pause
        self._corrupt: dict[str, tuple[float, str]] = {}  # By version id: when found, and what.

    @property
    def damage(self) -> list[str]:
        return [what for _, what in self._corrupt.values()]

    def learn(self, saved: Mapping[Place, Release]) -> None:
        """Takes releases from the state folder, where they are later than what is held."""
        for place, release in sorted(saved.items()):
            held = self.held.get(place)
            if held is None or release.head.is_after(held.release.head):
                same = held and held.release.head.version == release.head.version
                self.held[place] = (
                    held.under(release.head) if held and same else self._decode(release)
                )

    def poll(self, redis: Redis, heads: Heads) -> None:
        self._corrupt = {
            version_id: (found, what)
            for version_id, (found, what) in self._corrupt.items()
            if version_id in heads.values() and self._now() - found < _RETRY_CORRUPT_SECONDS
        }
        behind = {}
        places = {place for place in heads if place[0] in (CATALOG, LISTS)} | self.held.keys()
        for place in sorted(places):  # CATALOG sorts before LISTS.
            kind, store = place
            # Lists hold products that are out of stock, so they wait for their catalogue.
            unfiltered = (CATALOG, store) in heads and (CATALOG, store) not in self.held
            theirs = head_in(heads, kind, store)
            waits = kind == LISTS and unfiltered
            if theirs and theirs.version not in self._corrupt and not waits:
                try:
                    self._consider(redis, place, theirs)
                except Corrupt as error:
                    self._corrupt[theirs.version] = (self._now(), f"store {store!r}: {error}")
            held = self.held.get(place)
            if held and (theirs is None or _outranks(redis, held.release.head, theirs)):
                behind[place] = theirs
        self.behind = behind

    def _consider(self, redis: Redis, place: Place, theirs: Head) -> None:
        held = self.held.get(place)
        if held is None:
            self.held[place] = self._fetch(redis, place, theirs)
            return
        mine = held.release.head
        if theirs == mine:
            return
        by_hand = _moved_without_a_time(redis, place, theirs, mine)
        if _outranks(redis, mine, theirs) and not by_hand:
            return
        head = theirs if theirs.is_after(mine) else theirs.placed_after(mine, replacing=theirs)
        if theirs.version == mine.version:
            self.held[place] = held.under(head)
            return
        new = self._fetch(redis, place, head)
        if (
            not by_hand
            and _made_unaware(theirs, mine)
            and (why := _objection(new, held)) is not None
        ):
            kept = structs.replace(mine, overrules=why).placed_after(head, replacing=theirs)
            new = held.under(kept)
        self.held[place] = new

    def _fetch(self, redis: Redis, place: Place, head: Head) -> LoadedRelease:
        version = versions.fetch(redis, *place, head.version)
        version.verify()  # Stock needs its other parts later, and so does putting it back.
        return self._decode(Release(head, version))

    def _decode(self, release: Release) -> LoadedRelease:
        version = release.version
        kind = Lists if version.manifest.kind == LISTS else Assortment
        try:
            content = kind.decode(version.served(), self._pause)
        except (ValueError, KeyError, TypeError) as error:
            raise Corrupt(f"version {version.manifest.id} cannot be read: {error!r}") from None
        self.leftovers.watch(content.large_tables())
        return LoadedRelease(release, content)


def _outranks(redis: Redis, mine: Head, theirs: Head) -> bool:
    return mine.is_after(theirs) and not later_despite_stamps(theirs, mine, present(redis))


def _moved_without_a_time(redis: Redis, place: Place, theirs: Head, mine: Head) -> bool:
    """An earlier release's commands stamp no head. If Redis still has mine, nothing was lost."""
    unclear = theirs.implied and theirs.version != mine.version
    if not unclear or mine.forced or mine.overrules:
        return False
    return mine.version in versions.kept_ids(redis, *place)


def _made_unaware(theirs: Head, mine: Head) -> bool:
    """Whether no guard has compared it with mine, or with anything that came of mine."""
    if theirs.forced:
        return False
    lately_founded = theirs.at - theirs.founded < _ESTABLISHED_SECONDS
    return theirs.follows < mine.at or (theirs.founded > mine.founded and lately_founded)


def _objection(new: LoadedRelease, held: LoadedRelease) -> str | None:
    """Why it must not replace what is held, if so. Blank if that is nothing to report."""
    theirs, mine = new.release.version.manifest, held.release.version.manifest
    repeats = repeats_older_file(theirs.about, mine.about)
    skips_held = new.release.head.follows < held.release.head.at and theirs.previous != mine.id
    if theirs.about.get("partial") and (repeats or skips_held):
        findings = ["it updates an older catalogue, and would undo what has changed since"]
    elif repeats:  # Had nothing been lost, that file would have changed nothing.
        return ""
    else:
        guard = release_findings if theirs.kind == LISTS else replacement_findings
        findings = guard(theirs.about, new.content, mine.about, held.content)
    if not findings:
        return None
    return (
        f"version {theirs.id} of the {theirs.kind} was made while Redis had lost the live one, "
        f"and is not served: {'; '.join(findings)}"
    )
