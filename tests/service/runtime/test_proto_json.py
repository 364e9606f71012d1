import json

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import UninterpretedOption
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from understudy.runtime.calls import CallError, Code
from understudy.runtime.http.proto_json import read_json, write_json
from understudy.v1 import recommendation_pb2 as pb

SCALARS = {
    Field.TYPE_STRING: st.text(max_size=5),
    Field.TYPE_BOOL: st.booleans(),
    Field.TYPE_INT32: st.integers(-(2**31), 2**31 - 1),
    Field.TYPE_INT64: st.integers(-(2**63), 2**63 - 1),
    Field.TYPE_UINT64: st.integers(0, 2**64 - 1),
    Field.TYPE_DOUBLE: st.floats(allow_nan=False, allow_infinity=False),
    Field.TYPE_BYTES: st.binary(max_size=5),
}


def fields_of(descriptor):
    def values(field):
        if field.enum_type:
            one = st.sampled_from([*field.enum_type.values_by_number, 77])
        else:
            one = fields_of(field.message_type) if field.message_type else SCALARS[field.type]
        return st.lists(one, max_size=2) if field.is_repeated else one

    if descriptor.name == "Timestamp":
        return st.fixed_dictionaries({"seconds": st.integers(0, 2**32)})
    fields = [field for field in descriptor.fields if field.name != "name"]
    return st.fixed_dictionaries({}, optional={field.name: values(field) for field in fields})


# The last has kinds of field that the service does not use.
@pytest.mark.parametrize(
    "descriptor",
    [*pb.DESCRIPTOR.message_types_by_name.values(), UninterpretedOption.DESCRIPTOR],
    ids=lambda descriptor: descriptor.name,
)
@settings(max_examples=25)
@given(st.data())
def test_it_agrees_with_protobufs_own_json(descriptor, data):
    fields = data.draw(fields_of(descriptor))
    message = GetMessageClass(descriptor)(**fields)

    for answer in (fields, message):
        assert json.loads(write_json(answer, type(message))) == json_format.MessageToDict(message)
    for other_form in (False, True):
        text = json_format.MessageToJson(
            message, preserving_proto_field_name=other_form, use_integers_for_enums=other_form
        )
        assert read_json(text.encode(), type(message)) == message


def test_null_is_the_default_and_a_number_may_be_quoted():
    body = b'{"userId": null, "count": "5", "minCount": 2.0, "minPrice": 3, "productIds": null}'

    assert read_json(body, pb.RecommendRequest) == pb.RecommendRequest(
        count=5, min_count=2, min_price=3
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"optout": true}', "optout is not a field of BatchRecommendRequest; did you mean opt"),
        ('{"widgets": [{}, {"zzz": null}]}', "widgets[1].zzz is not a field of Widget"),
        ('{"optOut": "true"}', "optOut must be true or false"),
        ('{"opt_out": 1}', "opt_out must be true or false"),
        ('{"optOut": true, "opt_out": false}', "optOut and opt_out are the same field"),
        ('{"userId": 15221}', "userId must be a string"),
        ('{"userId": ["15221"]}', "userId must be a string"),
        ('{"widgets": {}}', "widgets must be a list of objects"),
        ('{"widgets": [null]}', "widgets[0] must be a JSON object"),
        ('{"widgets": [{"productIds": "15221"}]}', "widgets[0].productIds must be a list of str"),
        ('{"widgets": [{"productIds": [15221]}]}', "widgets[0].productIds must be a list of str"),
        ('{"widgets": [{"productIds": [null]}]}', "widgets[0].productIds must be a list of str"),
        ('{"widgets": [{"count": 1.5}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": true}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": ""}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": [1]}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": "inf"}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": 2147483648}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"minPrice": "cheap"}]}', "widgets[0].minPrice must be a number"),
        ('{"widgets": [{"minPrice": 1%s}]}' % ("0" * 400), "widgets[0].minPrice must be a number"),
        ('{"widgets": [%s{}]}' % ("{}," * 1000), "widgets holds too many entries"),
        ("[]", "the body must be a JSON object"),
        ('{"userId": "15221"', "the body is not JSON"),
        ('{"userId": "\\ud800"}', "userId must be a string"),
        ('{"widgets": [{"productIds": ["\\ud800"]}]}', "widgets[0].productIds must be a list"),
        ('{"widgets": [{"count": "\\ud800"}]}', "widgets[0].count must be a whole number"),
        ('{"\\ud800": 1}', "? is not a field"),
        ('{"widgets": [{"minPrice": NaN}]}', "the body is not JSON"),
        ('{"widgets": [{"count": 1e999}]}', "widgets[0].count must be a whole number"),
        ('{"widgets": [{"count": 1%s}]}' % ("0" * 5000), "the body is not JSON"),
        ('{"opt_out": true, "opt_out": null}', "opt_out is given more than once"),
        ('{"opt_out": true, "opt\\u005fout": false}', "opt_out is given more than once"),
        ('{"widgets": [{"count": 1, "count": 2}]}', "count is given more than once"),
        ("[" * 100_000, "the body is not JSON"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_and_no_value_is_quoted(body, message):
    with pytest.raises(CallError) as refusal:
        read_json(body.encode(), pb.BatchRecommendRequest)

    assert refusal.value.code is Code.INVALID_ARGUMENT
    assert str(refusal.value).startswith(message)
    assert "15221" not in str(refusal.value)


def test_an_unknown_enum_name_lists_the_known():
    with pytest.raises(CallError, match=r"events\[0\].type must be one of .*EVENT_TYPE_VIEW"):
        read_json(b'{"events": [{"type": "view"}]}', pb.RecordEventsRequest)
