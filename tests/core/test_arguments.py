"""Argument validation in `Coder` and the clients, without a server."""

import asyncio
from datetime import date, datetime

import pytest

from icdserve import AsyncClient, Client, Coder, Note, Options
from icdserve.errors import InputError

UNUSED_ADDRESS = "127.0.0.1:1"


@pytest.fixture(params=["coder", "client"])
def coder(request, english_model):
    if request.param == "coder":
        yield Coder.load(english_model)
    else:
        with Client(UNUSED_ADDRESS, retry=False) as client:
            yield client


@pytest.mark.parametrize("note", ["Gout", {"Plan": "Gout"}])
def test_one_note_is_rejected_as_a_batch(coder, note):
    with pytest.raises(InputError, match="list of notes"):
        coder.code_batch(note)


def test_one_note_is_rejected_as_a_stream():
    async def stream():
        async with AsyncClient(UNUSED_ADDRESS, retry=False) as client:
            return [result async for result in client.code_stream("Gout")]

    with (
        Client(UNUSED_ADDRESS, retry=False) as client,
        pytest.raises(InputError, match="list of notes"),
    ):
        list(client.code_stream("Gout"))
    with pytest.raises(InputError, match="list of notes"):
        asyncio.run(stream())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": None}, "id must be a string"),
        ({"top": "3"}, "top is '3'"),
        ({"service_date": "2026-01-01"}, r"datetime\.date"),
        ({"note": {"id": "7", "text": "Gout"}}, r"Note\.of"),
    ],
)
def test_an_argument_of_another_type_is_named(coder, arguments, message):
    with pytest.raises(InputError, match=message):
        coder.code(**{"note": "Gout"} | arguments)


@pytest.mark.parametrize(("id", "expected"), [("n1", "n1"), (0, "0"), ("", "original")])
def test_id_argument_overrides_the_id_of_a_note(english_model, id, expected):
    assert Coder.load(english_model).code(Note.of("Gout.", "original"), id=id).id == expected


def test_integer_id_is_converted_to_string():
    assert Note.of("Gout", 7).id == "7"


def test_datetime_is_converted_to_date():
    assert Options(service_date=datetime(2026, 5, 1, 9, 30)).service_date == date(2026, 5, 1)


def test_http_url_is_rejected_as_grpc_address():
    with pytest.raises(InputError, match="gRPC port"):
        Client(f"http://{UNUSED_ADDRESS}")
