import json

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from understudy.gateway.limits import MAX_EXCLUSIONS, MAX_PRODUCT_IDS, MAX_WIDGETS
from understudy.runtime.calls import CallError, Code
from understudy.runtime.value_limit import MOST_VALUES, check_json, check_proto
from understudy.v1.recommendation_pb2 import BatchRecommendRequest

PAGE = BatchRecommendRequest.DESCRIPTOR


def refusal(check, body):
    with pytest.raises(CallError) as refused:
        check(body, PAGE)
    assert refused.value.code is Code.INVALID_ARGUMENT
    return str(refused.value)


@pytest.mark.parametrize("product_id", ["", "x" * 256, ',[{"\\' * 20, "\x12\x00" * 20])
def test_the_largest_valid_page_passes_whatever_its_ids_hold(product_id):
    widget = {
        "product_ids": [product_id] * MAX_PRODUCT_IDS,
        "exclude_product_ids": [product_id] * MAX_EXCLUSIONS,
        "min_price": 1.5,
        "offset": 1000,
    }
    page = BatchRecommendRequest(user_id="u", widgets=[widget] * MAX_WIDGETS)
    assert check_proto(page.SerializeToString(), PAGE) is None
    assert check_json(json.dumps(MessageToDict(page), indent=2).encode(), PAGE) is None


@pytest.mark.parametrize(
    ("widgets", "field"),
    [
        ([{}] * MOST_VALUES * 2, "widgets"),
        ([{"min_price": 1, "count": -1, "product_ids": [""] * MOST_VALUES}], "product_ids"),
        ([{"exclude_product_ids": [""] * 900}] * 40, "exclude_product_ids"),
    ],
    ids=["widgets", "one long list", "many lists"],
)
def test_too_many_values_are_refused_by_name(widgets, field):
    page = BatchRecommendRequest(user_id="u", widgets=widgets)
    assert refusal(check_proto, page.SerializeToString()).startswith(f"{field} holds too many")
    assert refusal(check_json, json.dumps(MessageToDict(page)).encode()).startswith("widgets holds")


def test_values_of_no_known_field_count_too():
    assert refusal(check_proto, b"\x78\x01" * MOST_VALUES * 2).startswith("the message holds")
    nested = b",".join([b"[" * 500 + b"]" * 500] * 100)
    assert refusal(check_json, b'{"other": [%s]}' % nested).startswith("the body holds")


def test_an_unknown_group_that_cannot_be_counted_does_not_lift_the_limit():
    body = b"\x7b%c\x01\xff\x7c" % (PAGE.fields_by_name["widgets"].number << 3 | 2)
    body += BatchRecommendRequest(widgets=[{}] * MOST_VALUES * 2).SerializeToString()
    assert len(BatchRecommendRequest.FromString(body).widgets) > MOST_VALUES
    assert refusal(check_proto, body) == "the body is not a BatchRecommendRequest"


@given(st.binary(min_size=1, max_size=12))
def test_a_malformed_body_raises_nothing_but_a_refusal(piece):
    for check in (check_proto, check_json):
        try:
            check(piece + b"\xff" * 2 * MOST_VALUES, PAGE)
        except CallError as error:
            assert error.code is Code.INVALID_ARGUMENT
