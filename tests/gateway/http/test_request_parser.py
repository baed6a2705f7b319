import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve import Note, Options
from icdserve.errors import InputError
from icdserve_gateway.http.request_parser import parse_batched_note, validate_value
from icdserve_gateway.http.request_schemas import BatchRequest, CodeRequest, SearchRequest

MARKER = "Zebulon4711"
names = st.sampled_from([*CodeRequest.model_fields, "name", "notes", "query", MARKER])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "x", MARKER]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
)


@given(st.dictionaries(names, values, max_size=2))
def test_any_json_is_parsed_or_rejected_without_quoting_it(fields):
    for parse in (
        lambda: validate_value(CodeRequest, fields).to_note(),
        lambda: validate_value(CodeRequest, fields).to_options(),
        lambda: validate_value(BatchRequest, fields),
        lambda: validate_value(SearchRequest, fields),
    ):
        try:
            assert parse()
        except InputError as error:
            assert str(error).endswith(".")
            assert MARKER not in str(error)
            assert error.__context__ is None or error.__suppress_context__


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": [MARKER]}, "text must be a string."),
        ({"id": 1.5}, "id must be a string."),
        ({"top": MARKER}, "top must be a whole number."),
        ({"top": 2.0}, "top must be a whole number."),
        ({"bulk": 1}, "bulk must be true or false."),
        ({"sections": {MARKER: 1}}, "text must be a string."),
        ({"sections": [{"name": [MARKER]}]}, "name must be a string."),
        (
            {"sections": [{MARKER: ""}]},
            "A section must be a JSON object with only these fields: name, text.",
        ),
    ],
)
def test_an_error_names_the_field_and_not_its_value(fields, message):
    with pytest.raises(InputError) as raised:
        validate_value(CodeRequest, fields)
    assert str(raised.value) == message


def test_null_fields_count_as_absent():
    request = validate_value(CodeRequest, dict.fromkeys(CodeRequest.model_fields) | {"text": "x"})
    assert (request.to_note(), request.to_options()) == (Note.of("x"), Options())


def test_an_invalid_note_of_a_batch_keeps_its_id():
    batch = validate_value(BatchRequest, {"notes": [{"id": 7, "text": 5}, {"text": "x"}]})
    invalid, valid = map(parse_batched_note, batch.notes)
    assert (invalid.id, invalid.error, valid) == ("7", "text must be a string.", Note.of("x"))


def test_unknown_fields_are_rejected_in_constant_memory():
    fields = dict.fromkeys(map(str, range(100_000)))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="only these fields"):
            validate_value(CodeRequest, fields)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
