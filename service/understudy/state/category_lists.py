"""Category lists for a release that was made without a catalogue, as in an emptied Redis."""

from dataclasses import replace

from understudy.state.lists import Lists
from understudy_models.catalog.assortment import EVERY_CATEGORY, Assortment
from understudy_models.catalog.families import by_category


def with_categories(lists: Lists, assortment: Assortment) -> Lists:
    """Each is its category's part of the overall list, so it is true but may be short."""
    if lists.bestsellers.keys() != {EVERY_CATEGORY} or not assortment.categories:
        return lists
    ranking = dict.fromkeys(map(assortment.served_id, lists.bestsellers[EVERY_CATEGORY]))
    return replace(lists, bestsellers=by_category(ranking, assortment) | lists.bestsellers)
