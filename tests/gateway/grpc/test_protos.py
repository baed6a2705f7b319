import re
import runpy
from pathlib import Path

from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.grpc import model_config_pb2

from icdserve import Code, Evidence, Note, Options, Result, Section
from icdserve.backbone.engine import BUCKETS, BackboneInputs, BackboneOutputs
from icdserve.backbone.triton_config import render_config
from icdserve.result import Flag, ModelRef
from icdserve.rpc import messages as wire
from icdserve.v1 import coder_pb2 as pb

ROOT = Path(__file__).parents[3]

offsets, expected_message, numbers = st.integers(0, 10**6), st.text(max_size=8), st.floats(0, 1)
flags = st.lists(
    st.builds(Flag, expected_message, expected_message, st.lists(expected_message, max_size=2)),
    max_size=2,
)
kinds = st.sampled_from(["NGRAM", "ATTENTION"])
evidence = st.lists(
    st.builds(Evidence, offsets, offsets, offsets, expected_message, kinds, numbers), max_size=2
)
codes = st.lists(
    st.builds(
        Code,
        expected_message,
        expected_message,
        numbers,
        evidence,
        st.booleans(),
        flags,
        expected_message,
    ),
    max_size=2,
)
refs = st.builds(
    ModelRef, expected_message, expected_message, expected_message, st.booleans(), st.booleans()
)


def test_the_committed_stubs_are_current(tmp_path):
    assert runpy.run_path(ROOT / "protos/generate.py")["generate"](tmp_path) == 0
    fresh = list((tmp_path / "icdserve/v1").iterdir())
    assert len(fresh) == 3
    for stub in fresh:
        assert _read_without_versions(stub) == _read_without_versions(
            ROOT / "core/icdserve/v1" / stub.name
        ), "run `make protos`"


def _read_without_versions(stub):
    """Return the stub's text without the generator's version, which varies by installation."""
    return re.sub(r"\d+\.\d+\.\d+|^ +\d+,$", "", stub.read_text(), flags=re.MULTILINE)


@given(st.builds(Result, expected_message, codes, codes, codes, flags, refs))
def test_a_result_round_trips_through_protobuf(result):
    message = pb.Result()
    wire.write_result(result, message)
    assert wire.result_from_proto(pb.Result.FromString(message.SerializeToString())) == result


@given(
    st.builds(
        Note,
        st.lists(st.builds(Section, expected_message, expected_message), min_size=1).map(tuple),
        expected_message,
    ),
    st.builds(
        Options,
        st.sampled_from(["inpatient", "outpatient"]),
        st.none() | st.integers(1, 1000),
        st.none() | st.dates(),
    ),
)
def test_a_note_and_its_options_round_trip_through_protobuf(note, options):
    assert wire.note_from_proto(wire.note_to_proto(note)) == note
    assert wire.options_from_proto(wire.options_to_proto(options)) == options


def test_the_triton_config_covers_the_engines_tensors_and_every_bucket():
    config = text_format.Parse(render_config(), model_config_pb2.ModelConfig())
    assert not config.name
    assert tuple(tensor.name for tensor in config.input) == BackboneInputs._fields
    assert tuple(tensor.name for tensor in config.output) == BackboneOutputs._fields
    assert tuple(run.inputs["tokens"].dims[0] for run in config.model_warmup) == BUCKETS
    (tensorrt,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert tensorrt.parameters["trt_profile_min_shapes"].startswith(f"tokens:1x{BUCKETS[0]},")
    assert (
        f"tokens:{config.max_batch_size}x{BUCKETS[-1]},"
        in tensorrt.parameters["trt_profile_max_shapes"]
    )
