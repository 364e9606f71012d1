"""Blocks and unblocks products, and returns remarks, such as that an id is unknown."""

from collections.abc import Iterator, Sequence

from redis import Redis

from understudy.state.records import records
from understudy.state.records.kinds import Block
from understudy.state.redis import deployment
from understudy.state.redis.history import ALL_STORES
from understudy.state.replica.follower import Follower
from understudy.state.snapshot import Shop, Snapshot


def set_blocked(
    redis: Redis, store: str, product_ids: Sequence[str], blocked: bool, note: str
) -> list[str]:
    """Blocks or unblocks the products, and returns notes for the operator, such as that an id is
    unknown.
    """
    deployment.wait_for_put_back(redis)
    follower = Follower(lambda: redis, None, for_command=True)
    follower.poll(store)  # Load only this store first, so that the block takes effect quickly.
    before = follower.snapshot
    stores = list(before.shops) if store == ALL_STORES else [store]
    was_blocked = {name: follower.ledger.blocks(name) for name in stores}

    def entries_of(product_id: str) -> dict[str, str]:
        """Returns, for each store, the id under which the product is or was served, if that id
        differs. For example, a variant is served under its parent's id.
        """
        earlier = [(name, was_blocked[name].get(product_id, product_id)) for name in stores]
        now = [(name, before.shop(name).served_ids([product_id])[0]) for name in stores]
        return {name: entry for name, entry in earlier + now if entry != product_id}

    entries = {product_id: entries_of(product_id) for product_id in product_ids}
    new = (
        Block(store=store, note=note, product_id=i, lifted=not blocked, served_as=served_as)
        for i, served_as in entries.items()
    )
    records.add(redis, *new, action="block" if blocked else "unblock")
    follower.poll()
    after = follower.snapshot
    remarks: list[str] = []
    for product_id in product_ids:
        if blocked:
            remarks += _on_blocking(after, stores, product_id, entries[product_id])
            continue
        if store != ALL_STORES and product_id not in was_blocked[store]:
            remarks.append(f"{product_id!r} was not blocked.")
        for name in stores:
            remarks += _still_blocked(follower, name, entries[product_id].get(name, product_id))
    return remarks


def _on_blocking(
    snapshot: Snapshot, stores: list[str], product_id: str, entries: dict[str, str]
) -> Iterator[str]:
    if not (entries or any(_knows(snapshot.shop(name), product_id) for name in stores)):
        yield (
            f"{product_id!r} matches nothing in the live lists or catalogue. It is blocked all "
            "the same; check its spelling, and --store."
        )
    for name, entry in entries.items():
        yield f"{product_id!r} is served as {entry!r} in {name}: that is blocked."
    for name, shop in snapshot.shops.items():
        if _knows(shop, product_id) and shop.allows(shop.served_ids([product_id])[0]):
            yield f"{product_id!r} is still served in store {name!r}; --all-stores blocks it there."


def _still_blocked(follower: Follower, store: str, entry: str) -> Iterator[str]:
    shop = follower.snapshot.shop(store)
    if entry in shop.blocked:
        for other, its_entry in follower.ledger.blocks(store).items():
            if entry in (other, its_entry, *shop.served_ids([other, its_entry])):
                yield f"{entry!r} stays blocked in {store}, until {other!r} is unblocked too."


def _knows(shop: Shop, product_id: str) -> bool:
    catalog = shop.assortment
    if catalog and catalog.knows(product_id):
        return True
    return bool(shop.lists and any(product_id in ids for ids in shop.lists.bestsellers.values()))
