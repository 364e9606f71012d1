"""The JSON formats for models over HTTP: `instances`, MLflow and Open Inference."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from understudy.model_client.predictions import (
    MAX_PRODUCTS,
    Garbled,
    Prediction,
    Query,
    Reply,
    checked,
)

_SPARE_FOR_REVIEW = 200
_COLUMNS = ("user_id", "product_ids", "placement", "store", "category", "count", "options")


class DeclaredInput(msgspec.Struct):
    """An input tensor, as an Open Inference server's metadata describes it."""

    name: str
    datatype: str
    shape: list[int]


_DEFAULT_TENSORS = {
    name: DeclaredInput(name, "INT64" if name == "count" else "BYTES", [-1]) for name in _COLUMNS
}


class ModelInputs(NamedTuple):
    """What one model wants to be sent."""

    session: bool = False
    # The model's declared input tensors, by name. Empty if it declares none.
    tensors: Mapping[str, DeclaredInput] = {}


class Form(NamedTuple):
    request: Callable[[Sequence[Query], ModelInputs], object]
    predictions: Callable[[Any], list[Any]]  # From the parsed reply, one object for each query.
    expected: str  # Describes a valid reply, for error messages.


class _Prediction(msgspec.Struct):
    product_ids: list[str | int] | None
    scores: list[float] | None = None
    cold_start: bool | None = False


class _Tensor(msgspec.Struct):
    name: str
    shape: list[int]
    data: list[Any]


def read_prediction(prediction: object, source: str) -> Reply:
    try:
        read = msgspec.convert(prediction, _Prediction)
        product_ids = list(map(str, read.product_ids or ()))
        return checked(
            Prediction(source, product_ids, read.scores or [], False, bool(read.cold_start))
        )
    except msgspec.ValidationError as error:
        # msgspec's message is safe to log: it names types and fields, but quotes no value.
        return Garbled(str(error))
    except (ValueError, OverflowError):
        return Garbled("an id is not Unicode, or a number is too large")


def read_metadata(body: bytes | bytearray) -> dict[str, DeclaredInput]:
    """The inputs that a model's metadata declares and that we can supply, by name."""
    try:
        inputs = msgspec.convert(json.loads(body)["inputs"], list[DeclaredInput])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return {declared.name: declared for declared in inputs if declared.name in _COLUMNS}


def _fields(query: Query, wanted: ModelInputs) -> tuple[dict[str, object], dict[str, object]]:
    """The fields that are always sent, and the options that this query sets."""
    filters = msgspec.structs.asdict(query.filters)
    category = filters.pop("category")
    options = {name: value for name, value in filters.items() if value not in (None, "")}
    if query.exclude_purchased:
        options["exclude_purchased"] = True
    if query.max_per_category:
        options["max_per_category"] = query.max_per_category
    # The model is not told what to exclude and may ignore filters, so it is asked for extra.
    spare = len(query.product_ids) + len(query.exclude_product_ids)
    spare += _SPARE_FOR_REVIEW if options else 0
    if query.visitor_id:
        options["visitor_id"] = query.visitor_id
    if wanted.session:
        session = {
            "viewed_product_ids": query.session.viewed,
            "cart_product_ids": query.session.cart,
            "purchased_product_ids": query.session.bought,
        }
        options |= {name: product_ids for name, product_ids in session.items() if product_ids}
    always: dict[str, object] = {
        "user_id": query.user_id,
        "product_ids": query.product_ids,
        "placement": query.placement,
        "store": query.store,
        "category": category,
        "count": min(query.count + spare, MAX_PRODUCTS),
    }
    return always, options


def _row(query: Query, wanted: ModelInputs) -> list[object]:
    """Returns a query as a table row. Lists become JSON text, so that each fits in one cell."""
    always, options = _fields(query, wanted)
    always |= {"product_ids": json.dumps(query.product_ids), "options": json.dumps(options)}
    return [always[column] for column in _COLUMNS]


def _instances(queries: Sequence[Query], wanted: ModelInputs) -> object:
    fields = (_fields(query, wanted) for query in queries)
    return {"instances": [always | options for always, options in fields]}


def _data_frame(queries: Sequence[Query], wanted: ModelInputs) -> object:
    rows = [_row(query, wanted) for query in queries]
    return {"dataframe_split": {"columns": _COLUMNS, "data": rows}}


def _tensors(queries: Sequence[Query], wanted: ModelInputs) -> object:
    """Builds an Open Inference request that matches the model's declared input tensors.

    Triton refuses an input that the model does not declare, or that has another rank or type.
    """
    rows = [_row(query, wanted) for query in queries]
    columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
    return {
        "inputs": [
            {
                "name": name,
                "shape": [len(queries)] + [1] * (len(declared.shape) - 1),
                "datatype": declared.datatype if name == "count" else "BYTES",
                "data": columns[name],
            }
            for name, declared in (wanted.tensors or _DEFAULT_TENSORS).items()
        ]
    }


def _listed(reply: Any) -> list[Any]:
    return msgspec.convert(reply["predictions"], list[Any])


def _from_tensors(reply: Any) -> list[Any]:
    outputs = {output.name: output for output in msgspec.convert(reply["outputs"], list[_Tensor])}
    columns = {"product_ids": _lists(outputs["product_ids"])}
    if "scores" in outputs:
        columns["scores"] = _lists(outputs["scores"])
    if "cold_start" in outputs:
        columns["cold_start"] = [bool(cell) for (cell,) in _rows(outputs["cold_start"])]
    rows = zip(*columns.values(), strict=True)
    return [_unpadded(dict(zip(columns, row, strict=True))) for row in rows]


def _rows(tensor: _Tensor) -> list[list[Any]]:
    if tensor.data and isinstance(tensor.data[0], list):
        return tensor.data
    rows, width = tensor.shape[0], len(tensor.data) // max(tensor.shape[0], 1)
    if rows * width != len(tensor.data) or rows > MAX_PRODUCTS:
        raise ValueError
    return [tensor.data[row * width : (row + 1) * width] for row in range(rows)]


def _lists(tensor: _Tensor) -> list[Any]:
    """Returns each row of an output tensor as a list. A row may be one cell with a JSON list."""
    return [
        json.loads(row[0]) if len(row) == 1 and str(row[0]).startswith("[") else row
        for row in _rows(tensor)
    ]


def _unpadded(prediction: dict[str, Any]) -> dict[str, Any]:
    product_ids = prediction["product_ids"]
    width = len(product_ids)
    while product_ids and product_ids[-1] in ("", -1):
        product_ids.pop()
    if "scores" in prediction and len(prediction["scores"]) == width:
        del prediction["scores"][len(product_ids) :]
    return prediction


FORMS = {
    "instances": Form(_instances, _listed, "JSON with a list of `predictions`"),
    "mlflow": Form(_data_frame, _listed, "JSON with a list of `predictions`"),
    "open-inference": Form(
        _tensors, _from_tensors, "JSON with `outputs`, among them `product_ids`, of equal rows"
    ),
}
