from math import inf, isfinite

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.core import BEST, CATALOG, DAY, LISTS, NOW, Replying, decider
from understudy.core.filters import Filters
from understudy.core.outcomes import Reason
from understudy.gateway.decision import REASON_FOR
from understudy.gateway.pages import Page
from understudy.gateway.pages import WidgetRequest as Widget
from understudy.gateway.shelves.titles import BUILT_IN, build_titles
from understudy.model_client.predictions import Prediction, TooSlow, checked
from understudy.state.lists import Lists
from understudy.state.snapshot import Shop
from understudy_models.errors import UserError
from understudy_models.placements import PLACEMENTS
from understudy_models.pseudonyms import Pseudonyms

TIMEOUT = TooSlow()


def answer(
    reply=TIMEOUT, shop=None, curated=(), user_id="u", store="default", category="", **widget
):
    page = Page(user_id, [Widget(filters=Filters(category), **widget)], store)
    return decider(Replying(reply), shop, curated).decide(page, inf)[0]


def test_review_keeps_each_score_with_its_product():
    prediction = Prediction("m", ["P1", "gone", "P1", "shoe-41", "shoe-42", "P2"], range(6))
    found = answer(prediction, Shop(LISTS, CATALOG))
    assert (found.product_ids, found.scores) == (["P1", "shoe", "P2"], [0, 3, 5])
    assert found.verdict == "revised"


def test_what_lies_past_the_count_does_not_make_a_list_revised():
    assert answer(Prediction("m", ["P1", "P2", "P1"]), count=2).verdict == "ok"


def test_a_short_list_is_not_padded():
    assert answer(Prediction("m", ["P1"])).product_ids == ["P1"]


def test_viewing_a_variant_excludes_its_entry():
    found = answer(Prediction("m", ["shoe", "P1"]), Shop(LISTS, CATALOG), product_ids=["shoe-42"])
    assert found.product_ids == ["P1"]


def test_a_guest_is_asked_about_and_titled_as_related():
    model = Replying(Prediction("m", ["P1"]))
    (found,) = decider(model).decide(Page("", [Widget(product_ids=["A"])]), inf)
    assert model.asked[0][0][0].placement == "related"
    assert found.title == "Often bought together"


def test_an_answer_from_the_products_alone_gets_no_personal_title():
    found = answer(Prediction("m", ["P1"], from_products=True), product_ids=["A"])
    assert found.title == "Often bought together"


@pytest.mark.parametrize(("user_id", "placement"), [("", "buy_again"), ("u", "related")])
def test_with_nothing_to_go_on_it_is_a_cold_start(user_id, placement):
    found = answer(Prediction("m", ["P1"]), user_id=user_id, placement=placement)
    assert (found.reason, found.role) == (Reason.COLD_START, None)


@pytest.mark.parametrize("key", [Pseudonyms(), Pseudonyms("one that the gateway lacks")])
def test_no_model_hears_of_a_forgotten_shopper(key):
    model = Replying(TIMEOUT)
    shop = Shop(LISTS, forgotten=frozenset([key("u")]), forgotten_under=key.fingerprint)
    decider(model, shop).decide(Page("u", [Widget(), Widget(product_ids=["A"])]), inf)
    assert [query.user_id for query in model.asked[0][0]] == [""]


@pytest.mark.parametrize(("time_left", "budget"), [(inf, 0.05), (0.03, 0.02)])
def test_the_budget_leaves_time_to_answer(time_left, budget):
    model = Replying(TIMEOUT)
    decider(model).decide(Page("u", [Widget()]), time_left)
    assert model.asked[0][1] == pytest.approx(budget)


def test_later_ranks_fill_in_for_filtered_ones():
    shop = Shop(LISTS, CATALOG, blocked=frozenset(["B2"]))
    assert answer(shop=shop, count=3, exclude=["B3"]).product_ids == ["B1", "B4", "B5"]


@pytest.mark.parametrize(
    ("shop", "widget", "source", "title", "first"),
    [
        (Shop(LISTS), {}, "fallback_bestseller", "bestseller", "B0"),
        (Shop(LISTS), {"category": "toys"}, "fallback_bestseller", "category", "B20"),
        (Shop(Lists(NOW - 9 * DAY, {"": BEST})), {}, "fallback_bestseller", "stale", "B0"),
        (Shop(LISTS, CATALOG), {"category": "home"}, "fallback_new_arrivals", "new_arrivals", "N1"),
        (Shop(None, CATALOG), {"min_count": 3}, "fallback_curated", "curated", "C1"),
        (Shop(), {}, "fallback_curated", "curated", "C1"),
    ],
)
def test_the_first_source_with_enough_products_answers(shop, widget, source, title, first):
    found = answer(shop=shop, curated=["C1", "P1", "P2"], **widget)
    assert (found.source, found.title) == (source, BUILT_IN["en"][title])
    assert (found.product_ids[0], found.stale) == (first, title == "stale")
    assert (found.list_as_of is not None) == (source == "fallback_bestseller")


@pytest.mark.parametrize("asked", [{"store": "other"}, {"category": "unheard of"}])
def test_with_no_data_the_widget_is_hidden(asked):
    found = answer(curated=["C1"], **asked)
    assert (found.source, found.title, found.product_ids) == ("presentation_fallback", "", ())


def test_a_page_makes_one_call_and_asks_for_enough_to_fill_every_widget():
    model = Replying(Prediction("m", ["B0", "P1", "P2", "P3"]))
    widgets = [Widget(count=2), Widget("related", count=2), Widget("buy_again", count=2)]
    answers = decider(model).decide(Page("u", widgets), inf)
    assert [a.product_ids for a in answers] == [["B0", "P1"], ["B1", "B2"], ["P2", "P3"]]
    assert [[query.count for query in queries] for queries, _ in model.asked] == [[12, 16]]


def test_titles_fall_from_region_to_language_and_never_mix_languages():
    titles = build_titles({"fr": {"for_you": "Pour vous"}, "fr_CA": {"stale": "Succès"}}, "ko")
    assert titles("FR-ca") == BUILT_IN["fr"] | {"for_you": "Pour vous", "stale": "Succès"}
    assert titles("sv") == titles("") == BUILT_IN["ko"]
    assert titles("en-GB") == BUILT_IN["en"]
    assert titles("zh-TW") == BUILT_IN["zh-hant"] != titles("zh-CN")


def test_every_built_in_language_has_every_title_and_no_two_alike():
    for titles in BUILT_IN.values():
        assert titles.keys() == BUILT_IN["en"].keys()
        assert len(set(titles.values())) == len(titles)


@pytest.mark.parametrize(
    ("titles", "default", "words"),
    [
        ({"fr": {"typo": "x"}}, "en", "fr.typo"),
        ({}, "sv", "no titles"),
        ({"sv": {"for_you": "För dig"}}, "en", "sv lacks buy_again, related"),
    ],
)
def test_titles_that_could_not_be_used_are_refused(titles, default, words):
    with pytest.raises(UserError, match=words):
        build_titles(titles, default)


products = st.sampled_from([*BEST[:4], "B20", "P1", "P2", "P3", "N1", "C1", "shoe", "shoe-41"])
product_lists = st.lists(products | st.text(max_size=2), max_size=8)
widgets = st.integers(1, 12).flatmap(
    lambda count: st.builds(
        Widget,
        st.sampled_from(PLACEMENTS),
        product_lists,
        st.just(count),
        st.integers(1, min(count, 3)),
        st.sampled_from(["", "", "toys", "home", "{x}"]).map(Filters),
        product_lists,
    )
)
predictions = st.builds(
    Prediction,
    st.sampled_from(["m", "m", "m", "fallback_bestseller", ""]),
    product_lists,
    st.just(()) | st.lists(st.floats(), max_size=3),
    st.booleans(),
)
shops = st.builds(
    Shop,
    st.sampled_from([LISTS, None]),
    st.sampled_from([CATALOG, None]),
    st.frozensets(products, max_size=3),
    st.sampled_from([False, False, False, True]),
)
pages = st.builds(
    Page,
    st.sampled_from(["u", "u", ""]),
    st.lists(widgets, min_size=1, max_size=3),
    locale=st.sampled_from(["", "en-GB", "?"]),
    opt_out=st.sampled_from([False, False, False, True]),
)
replies = predictions.map(checked) | st.sampled_from([kind() for kind in REASON_FOR])


@settings(max_examples=400)
@given(pages, shops, replies, st.sampled_from([0.005, 0.15, inf]))
def test_the_promises_hold_for_any_request_and_reply(page, shop, reply, time_left):
    model = Replying(reply)
    answers = decider(model, shop, ["C1"]).decide(page, time_left)

    assert not (model.asked and shop.switched_off)
    assert not (page.opt_out and any(q.user_id for queries, _ in model.asked for q in queries))
    on_page = [product for answer in answers for product in answer.product_ids]
    assert len(on_page) == len(set(on_page))
    for widget, found in zip(page.widgets, answers, strict=True):
        shown = set(found.product_ids)
        assert not shown & {
            *shop.blocked,
            *widget.exclude,
            *(p for w in page.widgets for p in w.product_ids),
        }
        assert not shop.assortment or all(
            widget.filters.category in ("", *CATALOG.categories_of(p)) for p in shown
        )
        assert bool(shown) == bool(found.title) == (found.source != "presentation_fallback")
        assert not shown or widget.min_count <= len(shown) <= widget.count
        if found.reason is None:
            assert found.source == "m" and shown <= set(shop.served_ids(reply.product_ids))
            assert all(map(isfinite, found.scores))
            assert page.user_id or found.title in ("Often bought together", "Similar products")
        else:
            assert not found.scores and shown <= {*BEST, "N1", "N2", "C1"}
            assert found.title not in [t[p] for t in BUILT_IN.values() for p in PLACEMENTS]
