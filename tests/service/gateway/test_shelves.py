"""Placements, chains, filters, paging, promotions and the holdout, through the decision."""

from collections import Counter
from dataclasses import replace
from math import inf

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.core import DAY, NOW, Replying, decider
from understudy.core.filters import Filters
from understudy.core.placements import PLACEMENTS
from understudy.core.session import Session
from understudy.gateway.limits import Malformed, check_page
from understudy.gateway.pages import Page
from understudy.gateway.pages import WidgetRequest as Widget
from understudy.gateway.rollouts.arms import in_canary, in_holdout
from understudy.gateway.shelves.titles import BUILT_IN, build_titles
from understudy.model_client.predictions import Prediction, TooSlow
from understudy.state.lists import Lists
from understudy.state.records.kinds import Holdout, Promotion
from understudy.state.snapshot import Shop
from understudy_models.catalog.assortment import Assortment, Product
from understudy_models.pseudonyms import Pseudonyms

ROOMS = ("Home > Bath", "Home > Hall", "Toys")
IDS = [f"P{n}" for n in range(30)]


def product(n):
    room = ROOMS[n % 3]
    categories = tuple(dict.fromkeys([room.partition(" > ")[0], room]))
    return Product(f"P{n}", categories, n != 29, "", ("Acme", "Bolt")[n % 2], n, NOW - n * 10 * DAY)


CATALOG = Assortment.of(map(product, range(30)), {"P3-S": "P3"}, {"": IDS})
BY_CATEGORY = {c: [p for p in IDS if c in CATALOG.categories_of(p)] for c in ("Home", *ROOMS)}
TOGETHER = {"P3": ["P20", "P21", "P22"], "P4": ["P23", "P21"]}
SHOP = Shop(Lists(NOW - DAY, {"": IDS, **BY_CATEGORY}, TOGETHER), CATALOG)
PERSONAL = Prediction("m", IDS[::-1], [float(n) for n in range(30, 0, -1)])
DOWN = TooSlow()


def page(*widgets, reply=DOWN, shop=SHOP, user_id="u", opt_out=False, **options):
    model = reply if isinstance(reply, Replying) else Replying(reply)
    return decider(model, shop, **options).decide(Page(user_id, widgets, opt_out=opt_out), inf)


def one(reply=DOWN, shop=SHOP, **widget):
    return page(Widget(**widget), reply=reply, shop=shop)[0]


def promoting(**fields):
    return replace(SHOP, promotions=(Promotion(store="default", **fields),))


@pytest.mark.parametrize(
    ("placement", "product_ids", "source", "title", "first"),
    [
        ("related", ["P3-S"], "fallback_bought_together", "Customers also bought", "P20"),
        ("related", ["P3", "P4"], "fallback_bought_together", "Customers also bought", "P21"),
        ("related", ["P7"], "fallback_bestseller", "Popular in this category", "P1"),
        ("similar", ["P29"], "fallback_bestseller", "Popular in this category", "P2"),
        ("similar", ["unheard of"], "fallback_bestseller", "Most popular right now", "P0"),
        ("also_viewed", ["P29"], "fallback_bestseller", "Popular in this category", "P2"),
        ("for_you", ["P3"], "fallback_bestseller", "Most popular right now", "P0"),
    ],
)
def test_a_fallback_knows_the_page(placement, product_ids, source, title, first):
    found = one(placement=placement, product_ids=product_ids)
    assert (found.source, found.title, found.product_ids[0]) == (source, title, first)


def test_a_shop_can_keep_the_bestsellers_alone():
    (found,) = page(Widget("related", ["P3"]), chains={"related": ["bestsellers"]})
    assert found.title == "Most popular right now"


def test_an_outage_shows_no_title_twice():
    shelves = page(Widget(count=2), Widget("buy_again", count=2), Widget(count=2))
    assert [shelf.title for shelf in shelves] == ["Most popular right now", "New arrivals", ""]
    assert shelves[2].would_repeat


def test_a_list_that_is_asked_for_is_no_earlier_widgets_fallback():
    first, second = page(Widget(count=2), Widget("bestsellers", count=2))
    assert (first.source, second.source, second.reason) == (
        "fallback_new_arrivals",
        "bestsellers",
        None,
    )


def test_a_list_that_comes_up_empty_keeps_no_title_from_the_fallback():
    first, _ = page(Widget(), Widget("bestsellers", filters=Filters(brand="Nobody")))
    assert first.title == "Most popular right now"


def test_only_widgets_that_ask_for_different_categories_share_a_title():
    toys, hall = (Widget(count=2, filters=Filters(category)) for category in ("Toys", ROOMS[1]))
    titles = [shelf.title for shelf in page(toys, hall, Widget("similar", ["P29"], 2))]
    assert titles == ["Popular in this category"] * 2 + ["Most popular right now"]


def test_without_a_catalogue_a_category_still_binds_every_source():
    shop = replace(promoting(product_id="P3", position=1), assortment=None)
    asked = {"placement": "related", "product_ids": ["P4"], "allow_promoted": True}
    assert one(shop=shop, filters=Filters("Toys"), **asked).product_ids == BY_CATEGORY["Toys"]


def test_a_product_is_not_promoted_off_the_first_page():
    shop = promoting(product_id="P0", position=6)
    pages = [one(shop=shop, count=4, offset=at, allow_promoted=True).product_ids for at in (0, 4)]
    assert pages == [IDS[:4], IDS[4:8]]


def test_new_arrivals_have_an_age_limit():
    assert one(placement="new_arrivals", count=30).product_ids == IDS[:7]


@pytest.mark.parametrize("reply", [PERSONAL, DOWN])
def test_what_is_on_the_page_or_in_the_cart_is_in_no_widget(reply):
    session = Session(viewed=["P28", "P1", "P15"], cart=["P1", "P27"], bought=[])
    widgets = Widget(count=5), Widget("related", ["P28", "P0"], 5), Widget("recently_viewed")
    shelves = page(*widgets, reply=reply, session=session)
    assert not {"P0", "P1", "P27", "P28"} & {p for shelf in shelves for p in shelf.product_ids}
    assert shelves[2].product_ids == ["P15"]


def test_a_shopper_who_opts_out_gets_related_as_a_guest_does_and_no_views():
    model, session = Replying(PERSONAL), Session(viewed=["P9"], cart=[], bought=[])
    widgets = Widget("related", ["P3"], 2), Widget(count=2), Widget("recently_viewed")
    shelves = page(*widgets, reply=model, opt_out=True, session=session)
    assert [(s.source, s.reason) for s in shelves] == [
        ("m", None),
        ("fallback_bestseller", "opted_out"),
        ("presentation_fallback", None),
    ]
    ((query,), _), *_ = model.asked
    assert (query.user_id, query.visitor_id, query.session) == ("", "", Session())


def test_a_guest_with_a_session_is_asked_about():
    model, session = Replying(PERSONAL), Session(viewed=["P9"], cart=[], bought=[])
    decider(model, SHOP, session=session).decide(Page("", [Widget()], visitor_id="v"), inf)
    ((query,), _), *_ = model.asked
    assert (query.placement, query.visitor_id, query.session) == ("for_you", "v", session)


@pytest.mark.parametrize("reply", [PERSONAL, DOWN])
def test_recently_viewed_keeps_its_products_when_it_comes_last(reply):
    session = Session(viewed=["P28", "P0", "P27", "P1"])
    first, last = page(Widget(count=5), Widget("recently_viewed"), reply=reply, session=session)
    assert last.product_ids == session.viewed
    assert len(set(first.product_ids) - set(session.viewed)) == 5


def test_also_viewed_is_asked_as_similar_in_a_language_that_lacks_its_title():
    swedish = {name: f"sv {name}" for name in BUILT_IN["en"] if name != "also_viewed"}
    model = Replying(PERSONAL)
    core = replace(decider(model, SHOP), titles=build_titles({"sv": swedish}, "en"))
    widgets = [Widget("also_viewed", ["P3"])]
    titles = [core.decide(Page("", widgets, locale=tag), inf)[0].title for tag in ("en", "sv")]
    assert titles == ["Customers also viewed", "sv similar"]
    assert [queries[0].placement for queries, _ in model.asked] == ["also_viewed", "similar"]


@pytest.mark.parametrize(("days_old", "stale"), [(7, False), (9, True)])
def test_an_old_list_of_products_bought_together_is_stale(days_old, stale):
    shop = Shop(Lists(NOW - days_old * DAY, {"": IDS}, TOGETHER), CATALOG)
    found = one(shop=shop, placement="related", product_ids=["P3"])
    assert (found.source, found.stale) == ("fallback_bought_together", stale)


def test_purchases_that_only_the_model_knows_are_left_out_of_other_sources():
    widget, session = (
        Widget("bestsellers", count=2, exclude_purchased=True),
        Session([], [], ["P1"]),
    )
    (found,) = page(
        widget, reply=Prediction("m", ["P0", "P3-S"], purchases_only=True), session=session
    )
    assert found.product_ids == ["P2", "P4"]
    (found,) = page(widget, reply=Prediction("m", ["P0"]), session=session)  # A mere guess.
    assert found.product_ids == ["P0", "P2"]


@given(
    st.sampled_from([PERSONAL, DOWN]),
    st.sampled_from([*PLACEMENTS]),
    st.builds(
        Filters,
        st.sampled_from(["", "Home", "Toys"]),
        st.sampled_from([None, 0.0, 5.0]),
        st.sampled_from([None, 0.0, 20.0]),
        st.sampled_from(["", "ACME", "Bolt"]),
    ),
    st.integers(0, 2),
)
def test_filters_bind_every_source_and_every_promotion(reply, placement, filters, most):
    widget = Widget(placement, ["P3"], filters=filters, max_per_category=most, allow_promoted=True)
    shop, session = promoting(product_id="P8", position=1), Session(IDS, [], [])
    shown = page(widget, reply=reply, shop=shop, session=session, curated=IDS)[0].product_ids
    for product_id in shown:
        assert filters.category in ("", *CATALOG.categories_of(product_id))
        assert filters.brand.lower() in ("", CATALOG.brand_of(product_id).lower())
        assert filters.min_price is None or CATALOG.price_of(product_id) >= filters.min_price
        assert filters.max_price is None or CATALOG.price_of(product_id) <= filters.max_price
    rooms = [CATALOG.leaf_categories_of(product_id) for product_id in shown]
    assert not most or all(rooms.count(room) <= most for room in rooms)


def test_without_a_catalogue_no_product_passes_for_cheap():
    assert not one(PERSONAL, Shop(SHOP.lists), filters=Filters(max_price=5)).product_ids


@pytest.mark.parametrize("reply", [PERSONAL, DOWN])
@pytest.mark.parametrize("shop", [SHOP, promoting(product_id="P14", position=9)])
def test_pages_add_up_to_the_list_and_then_end(reply, shop):
    pages = [one(reply, shop, count=7, offset=at, allow_promoted=True) for at in range(0, 42, 7)]
    whole = one(reply, shop, count=100, allow_promoted=True).product_ids
    assert [p for shelf in pages for p in shelf.product_ids] == whole
    assert (pages[-1].source, pages[-1].reason) == ("presentation_fallback", pages[0].reason)


@pytest.mark.parametrize(
    ("target", "expected"),
    [({"product_id": "P3-S"}, "P3"), ({"brand": "bolt"}, "P27"), ({"category": "Toys"}, "P26")],
)
def test_a_promotion_takes_its_position_marked_and_with_no_score(target, expected):
    found = one(PERSONAL, promoting(position=2, **target), count=4, allow_promoted=True)
    assert (found.product_ids[1], set(found.promoted), len(set(found.product_ids))) == (
        expected,
        {expected},
        4,
    )
    assert [score is None for score in found.scores] == [False, True, False, False]


@pytest.mark.parametrize(
    ("shop", "widget"),
    [
        (promoting(product_id="P3", position=1), {"allow_promoted": False}),
        (promoting(product_id="P3", position=1), {"exclude": ["P3"]}),
        (promoting(product_id="P3", position=1, placement="related"), {}),
        (promoting(product_id="P3", position=1, starts=NOW + 1), {}),
        (promoting(product_id="P3", position=1, ends=NOW), {}),
        (promoting(product_id="P29", position=1), {}),
        (replace(promoting(product_id="P3", position=1), blocked=frozenset(["P3"])), {}),
    ],
)
def test_a_promotion_yields_to_the_caller_its_dates_stock_and_blocks(shop, widget):
    found = one(PERSONAL, shop, **{"allow_promoted": True} | widget)
    assert (found.product_ids[0], set(found.promoted)) == ("P28", set())


def test_a_held_out_shopper_gets_the_bestsellers_and_a_guest_is_never_held_out():
    shop = replace(SHOP, holdout=Holdout(store="default", percent=100))
    (held,), (guest,) = (
        page(Widget("related", ["P3"]), reply=PERSONAL, shop=shop, user_id=u) for u in ("u", "")
    )
    assert (held.title, held.reason, held.arm) == ("Most popular right now", "held_out", "holdout")
    assert (guest.source, guest.arm) == ("m", "current")


def test_the_holdout_is_independent_of_the_canary():
    shoppers = [*map(Pseudonyms(), map(str, range(20_000)))]
    held = [shopper for shopper in shoppers if in_holdout(shopper, 10)]
    assert len(held) == pytest.approx(2000, rel=0.07)
    assert sum(in_canary(shopper, 20) for shopper in held) == pytest.approx(400, rel=0.15)


def test_a_gateway_that_does_not_know_the_blocks_asks_nobody_and_shows_nothing():
    model = Replying(PERSONAL)
    shelves = page(
        Widget(), Widget("bestsellers"), reply=model, curated=IDS, knows_restrictions=False
    )
    assert [(shelf.product_ids, shelf.reason) for shelf in shelves] == [((), "not_ready")] * 2
    assert not model.asked


@pytest.mark.parametrize(
    ("widget", "field"),
    [
        (Widget(offset=-1), "offset"),
        (Widget(offset=1001), "offset"),
        (Widget(max_per_category=-1), "max_per_category"),
        (Widget(filters=Filters(min_price=float("nan"))), "min_price"),
        (Widget(filters=Filters(min_price=2, max_price=1)), "max_price"),
        (Widget(filters=Filters(brand="b" * 257)), "brand"),
    ],
)
def test_a_control_past_its_limit_is_refused_by_name(widget, field):
    with pytest.raises(Malformed, match=f"^{field}"):
        check_page(Page("u", [widget]))


class Obedient(Replying):
    """Gives no more products than it is asked for."""

    def ask(self, queries, budget):
        return [Prediction("m", self.replies[0][: query.count]) for query in queries]


@given(
    st.permutations(IDS),
    st.dictionaries(st.integers(1, 25), st.sampled_from(IDS), min_size=1, max_size=3),
    st.integers(0, 8),
    st.integers(1, 6),
    st.booleans(),
)
@example(IDS, {9: "P5"}, 3, 4, False)
def test_paging_with_promotions_and_a_cap_repeats_no_product(ranking, pinned, most, count, is_up):
    promotions = (Promotion(store="default", product_id=p, position=n) for n, p in pinned.items())
    shop = replace(SHOP, promotions=tuple(promotions))
    reply = Obedient(ranking) if is_up else DOWN
    asked = {"count": count, "max_per_category": most, "allow_promoted": True}
    shown = [
        product_id
        for offset in range(0, 30, count)
        for product_id in one(reply, shop, offset=offset, **asked).product_ids
    ]
    assert len(shown) == len(set(shown))
    assert not most or all(
        n <= most for n in Counter(map(CATALOG.leaf_categories_of, shown)).values()
    )


@pytest.mark.parametrize(("reply", "first"), [(PERSONAL, "P28"), (DOWN, "P0")])
def test_a_refunded_product_leaves_buy_again_and_no_other_shelf(reply, first):
    for placement in ("buy_again", "for_you"):
        (found,) = page(Widget(placement), reply=reply, session=Session(refunded=[first]))
        assert (first in found.product_ids) == (placement == "for_you")
