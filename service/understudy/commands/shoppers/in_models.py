"""Finds one shopper's purchases in the stored model versions."""

from understudy.shoppers.identity import normalized
from understudy.state.redis.history import ALL_STORES
from understudy_models.errors import UserError
from understudy_models.pseudonyms import Pseudonyms
from understudy_models.recommender import folder
from understudy_models.recommender.bucket import ModelRoot


def purchases(
    root: ModelRoot, store: str, user_id: str, pseudonyms: Pseudonyms
) -> dict[str, list[str]]:
    """Returns the shopper's purchased products by model version. `store` may be ALL_STORES."""
    stores = list(folder.live_versions(root))
    if not stores:
        raise UserError(f"--models {root} holds no model")
    by_version: dict[str, list[str]] = {}
    for one in stores if store == ALL_STORES else [store]:
        keys = {manifest.key_fingerprint for manifest in folder.kept(root, one)}
        if keys and pseudonyms.fingerprint not in keys:
            raise UserError(f"--user-key is not the key that {root} was trained with")
        shopper = pseudonyms(normalized(user_id))
        for version, products in folder.purchases_held(root, one, shopper).items():
            by_version[f"{version} of store {one!r}" if store == ALL_STORES else version] = products
    return by_version
