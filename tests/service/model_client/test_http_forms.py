import json

import pytest

from understudy.core.filters import NO_FILTERS, Filters
from understudy.model_client.predictions import Prediction, Query
from understudy.model_client.protocols.http_forms import FORMS, read_prediction

PLAIN = Query("u1", ["A"], "related", "default", NO_FILTERS, 20, [])
NARROW = Query("", [], "for_you", "eu", Filters(min_price=0.0, brand="Acme"), 20, [], "v1", True)
OPTIONS = {"min_price": 0, "brand": "Acme", "exclude_purchased": True, "visitor_id": "v1"}


def test_an_option_is_sent_only_where_it_is_set():
    plain, narrow = FORMS["instances"].request([PLAIN, NARROW])["instances"]
    assert list(plain) == ["user_id", "product_ids", "placement", "store", "category", "count"]
    assert {name: narrow[name] for name in narrow.keys() - plain.keys()} == OPTIONS
    assert (plain["count"], narrow["count"]) == (21, 220)


def test_tensors_have_one_cell_for_each_query():
    inputs = {t["name"]: t for t in FORMS["open-inference"].request([PLAIN, NARROW])["inputs"]}
    assert {(*tensor["shape"], len(tensor["data"])) for tensor in inputs.values()} == {(2, 2)}
    assert list(map(json.loads, inputs["product_ids"]["data"])) == [["A"], []]
    assert list(map(json.loads, inputs["options"]["data"])) == [{}, OPTIONS]


def read(**tensors):
    outputs = [{"name": n, "shape": shape, "data": data} for n, (shape, data) in tensors.items()]
    predictions = FORMS["open-inference"].predictions({"outputs": outputs})
    return [read_prediction(prediction, "m") for prediction in predictions]


@pytest.mark.parametrize(
    ("product_ids", "scores"),
    [
        (([2], ['["1", "2"]', '["3"]']), ([2, 1], ["[0.9, 0.5]", "[0.7]"])),
        (([2, 2], ["1", "2", "3", ""]), ([2, 2], [0.9, 0.5, 0.7, None])),
        (([2, 2], [[1, 2], [3, -1]]), ([2, 2], [[0.9, 0.5], [0.7, 0]])),
    ],
)
def test_a_tensor_holds_json_lists_or_padded_rows(product_ids, scores):
    assert read(product_ids=product_ids, scores=scores, cold_start=([2], [False, 1])) == [
        Prediction("m", ["1", "2"], [0.9, 0.5]),
        Prediction("m", ["3"], [0.7], cold_start=True),
    ]


@pytest.mark.parametrize(
    "tensors",
    [
        {"output-0": ([1], ["A"])},
        {"product_ids": ([2, 2], ["A", "B", "C"])},
        {"product_ids": ([10**12], [])},
        {"product_ids": ([2], ["A", "B"]), "scores": ([1], [0.5])},
    ],
)
def test_tensors_that_do_not_add_up_are_not_guessed_at(tensors):
    with pytest.raises((ValueError, KeyError)):
        read(**tensors)


def test_integer_ids_are_read_and_other_types_named():
    assert read_prediction({"product_ids": [7, "007"]}, "m").product_ids == ["7", "007"]
    for wrong, named in ((7.0, "float"), (True, "bool")):
        assert f"got `{named}`" in str(read_prediction({"product_ids": [wrong]}, "m"))
