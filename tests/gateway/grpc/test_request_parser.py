from contextlib import suppress

from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from icdserve.errors import InputError
from icdserve.rpc.messages import note_from_proto
from icdserve.v1 import coder_pb2 as pb
from icdserve_gateway.grpc.request_parser import parse_note, parse_request


@given(st.binary(max_size=12), st.integers(0, 30), st.booleans())
def test_corrupt_bytes_are_parsed_as_protobuf_would_or_rejected(inserted, offset, is_bulk):
    request = pb.CodeRequest(note={"id": "n", "text": "Gout 病"}, options={"top": 3}, bulk=is_bulk)
    valid = request.SerializeToString()
    assert parse_request(valid).bulk == is_bulk
    message = valid[:offset] + inserted + valid[offset:]
    with suppress(InputError, DecodeError):
        note = parse_note(parse_request(message).note)
        assert note == note_from_proto(pb.CodeRequest.FromString(message).note)
