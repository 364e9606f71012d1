import json

import pytest
from msgspec.structs import replace

from understudy.core.filters import NO_FILTERS, Filters
from understudy.core.session import Session
from understudy.model_client.predictions import Prediction, Query
from understudy.model_client.protocols.http_forms import (
    FORMS,
    ModelInputs,
    read_metadata,
    read_prediction,
)

PLAIN = Query("u1", ["A"], "related", "default", NO_FILTERS, 20, [])
NARROW = Query("", [], "for_you", "eu", Filters(min_price=0.0, brand="Acme"), 20, [], "v1", True)
OPTIONS = {"min_price": 0, "brand": "Acme", "exclude_purchased": True, "visitor_id": "v1"}


def test_an_option_is_sent_only_where_it_is_set():
    plain, narrow = FORMS["instances"].request([PLAIN, NARROW], ModelInputs())["instances"]
    assert list(plain) == ["user_id", "product_ids", "placement", "store", "category", "count"]
    assert {name: narrow[name] for name in narrow.keys() - plain.keys()} == OPTIONS
    assert (plain["count"], narrow["count"]) == (21, 220)


def test_tensors_have_one_cell_for_each_query():
    inputs = {
        t["name"]: t
        for t in FORMS["open-inference"].request([PLAIN, NARROW], ModelInputs())["inputs"]
    }
    assert {(*tensor["shape"], len(tensor["data"])) for tensor in inputs.values()} == {(2, 2)}
    assert list(map(json.loads, inputs["product_ids"]["data"])) == [["A"], []]
    assert list(map(json.loads, inputs["options"]["data"])) == [{}, OPTIONS]


def inputs_for(metadata):
    wanted = ModelInputs(tensors=read_metadata(json.dumps(metadata).encode()))
    inputs = FORMS["open-inference"].request([PLAIN, NARROW], wanted)["inputs"]
    return {tensor["name"]: (tensor["shape"], tensor["datatype"]) for tensor in inputs}


@pytest.mark.parametrize(("declared", "sent"), [([-1, 1], [2, 1]), ([-1], [2]), ([], [2])])
def test_tensors_are_those_that_the_model_declares(declared, sent):
    types = {"user_id": "BYTES", "count": "INT32", "an_optional_input": "FP32"}
    inputs = [{"name": name, "datatype": kind, "shape": declared} for name, kind in types.items()]
    assert inputs_for({"inputs": inputs}) == {"user_id": (sent, "BYTES"), "count": (sent, "INT32")}


@pytest.mark.parametrize(
    "metadata",
    [{}, [], {"inputs": None}, {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]}],
)
def test_a_model_that_declares_no_column_gets_them_all(metadata):
    inputs = inputs_for(metadata)
    assert (len(inputs), inputs["count"]) == (7, ([2], "INT64"))


@pytest.mark.parametrize(
    ("protocol", "options_in"),
    [
        ("instances", lambda request: request["instances"][0]),
        ("mlflow", lambda request: json.loads(request["dataframe_split"]["data"][0][-1])),
        ("open-inference", lambda request: json.loads(request["inputs"][-1]["data"][0])),
    ],
)
def test_the_session_is_sent_only_to_a_model_that_wants_it(protocol, options_in):
    def sent(session, wanted):
        request = FORMS[protocol].request([replace(PLAIN, session=session)], ModelInputs(wanted))
        return {name: ids for name, ids in options_in(request).items() if "_product_ids" in name}

    whole = Session(["V2", "V1"], ["C"], ["B"])
    assert sent(whole, wanted=False) == {}
    assert sent(Session(viewed=["V"]), wanted=True) == {"viewed_product_ids": ["V"]}
    assert sent(whole, wanted=True) == {
        "viewed_product_ids": ["V2", "V1"],
        "cart_product_ids": ["C"],
        "purchased_product_ids": ["B"],
    }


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
