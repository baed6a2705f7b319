import shutil

import numpy as np
import pytest
import tensorrt_rtx as trt
from tests.support.servers import Gateway, assert_same_result

from icdserve import Coder
from icdserve.backbone import onnx_graph as graph
from icdserve.backbone import tagger_graph
from icdserve.backbone.config import Architecture
from icdserve.backbone.triton_config import compute_profile_shapes
from icdserve.backbone.weights import compute_row_layout, create_random_backbone
from icdserve.errors import ModelError
from icdserve.model import repository
from icdserve.model.model import Model
from icdserve_export import export_run

NOTE = "Toe flare. Pneumonia. Twitchy airways."


def build_engine(onnx):
    """Build a TensorRT engine from `onnx`. Parsing alone misses a bad profile or TopK."""
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network()
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(onnx), parser.get_error(0)
    profile, shapes = builder.create_optimization_profile(), compute_profile_shapes()
    for name in shapes["min"]:
        profile.set_shape(name, *(shapes[bound][name] for bound in ("min", "opt", "max")))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config)


@pytest.mark.parametrize("fp16", [False, True])
def test_tensorrt_builds_the_exported_graph(hospital_run, tmp_path, fp16):
    export_run(hospital_run, tmp_path / "model", fp16)
    assert build_engine(Model.load(tmp_path / "model").graph.read_bytes()).nbytes
    codes = Coder.load(tmp_path / "model").code(NOTE).codes
    assert {code.code for code in codes} == {"M10.9", "J18.9", "J45.909"}


@pytest.mark.parametrize("fp16", [False, True])
def test_tensorrt_builds_the_graph_of_a_tagger(adapted_run, tmp_path, fp16):
    export_run(adapted_run, tmp_path / "model", fp16)
    assert build_engine(Model.load(tmp_path / "model").graph.read_bytes()).nbytes
    codes = Coder.load(tmp_path / "model").code(NOTE).codes
    assert {code.code for code in codes} == {"M10.9", "J18.9", "J45.909"}


def test_a_tagger_graph_that_disagrees_with_torch_is_not_exported(
    adapted_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(tagger_graph, "MASKED", 0.0)
    with pytest.raises(ModelError, match="differ"):
        export_run(adapted_run, tmp_path / "model")


def test_tensorrt_builds_a_graph_without_attention():
    architecture = Architecture(attention=False, stacked=True, convolutions=((2, 1), (3, 1)))
    rows = np.ones((200, compute_row_layout(architecture)["bias"].stop), np.float32)
    assert build_engine(
        graph.build_backbone_graph(create_random_backbone(["a"], architecture), rows, 1)
    ).nbytes


def test_an_exported_run_serves_through_triton(hospital_run, tmp_path):
    model = tmp_path / "repository" / "hospital"
    export_run(hospital_run, model)
    with Gateway("--model", model, "--triton", "local") as gateway, gateway.client() as client:
        assert_same_result(client.code(NOTE), Coder.load(model).code(NOTE))


def test_a_graph_that_disagrees_with_torch_is_not_exported(
    hospital_run, english_model, tmp_path, monkeypatch
):
    model = shutil.copytree(english_model, tmp_path / "model")
    before = sorted(model.rglob("*"))
    monkeypatch.setattr(graph, "compute_padding", lambda taps, rate: (rate * (taps - 1), 0))
    for directory in (model, tmp_path / "new"):
        with pytest.raises(ModelError, match="differ"):
            export_run(hospital_run, directory)
    assert sorted(model.rglob("*")) == before and repository.list_versions(model) == [1]
    assert not (tmp_path / "new").exists()


def test_run_and_exported_version_are_not_accessible_to_others(hospital_run, tmp_path):
    export_run(hospital_run, tmp_path / "model")
    version = tmp_path / "model" / "1"
    paths = (hospital_run, version, *version.iterdir())
    assert [path.name for path in paths if path.stat().st_mode & 0o007] == []
