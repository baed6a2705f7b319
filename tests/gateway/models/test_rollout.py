"""Test changes of the model version while the gateway serves."""

import shutil
from contextlib import ExitStack

import pytest
from tests.support.models import write_model
from tests.support.servers import BackgroundLoad, Gateway, Triton, assert_same_result, wait_until

from icdserve import Coder
from icdserve.model.model import Model

# Several windows, so that one result takes several calls of the backbone.
NOTE = "Gout. " + "The ward was quiet overnight. " * 220 + "Fever."


def add_damaged_version(directory, number, file):
    staging_directory = shutil.copytree(directory / "1", directory.parent.parent / "draft")
    (staging_directory / file).write_bytes(b"damaged")
    staging_directory.rename(directory / str(number))


@pytest.mark.parametrize("engine", ["in process", "local", "external"])
def test_rollout_rejection_and_rollback_lose_no_call_and_mix_no_versions(tmp_path, capfd, engine):
    directory, expected = tmp_path / "repository/model", {}

    def publish(seed):
        version = write_model(directory, seed=seed)
        expected[str(version)] = Coder(Model.load(directory, version)).code(NOTE, top=13)

    def wait_for_version(version):
        wait_until(lambda: gateway.get_metric("model_version") == version)
        load.wait_for_results(10)
        assert load.results[-1].model.version == str(version), load.errors

    publish(1)
    with ExitStack() as running:
        own = running.enter_context(Triton(directory.parent)) if engine == "external" else None
        triton = [] if engine == "in process" else ["--triton", own.address if own else "local"]
        gateway = running.enter_context(Gateway("--model", directory, *triton))
        client = running.enter_context(gateway.client(retry=False))
        with BackgroundLoad(lambda _: client.code(NOTE, top=13)) as load:
            wait_for_version(1)
            publish(2)
            wait_for_version(2)
            add_damaged_version(directory, 3, "model.onnx")
            wait_until(lambda: gateway.get_metric("model_wanted_version") == 3)
            wait_until(lambda: gateway.get_events("version_refused"))
            wait_until(
                lambda: own is None or "failed to load 'model' version 3" in capfd.readouterr().err
            )
            wait_for_version(2)
            shutil.rmtree(directory / "3")
            publish(3)
            wait_for_version(3)
            (directory / "3").rename(tmp_path / "withdrawn")
            wait_for_version(2)
    assert not load.errors
    assert expected["1"].codes != expected["2"].codes
    for result in load.results:
        assert_same_result(result, expected[result.model.version])


def test_a_version_waits_for_every_replica_and_for_equal_weights(tmp_path):
    directory, lagging_directory = tmp_path / "a/model", tmp_path / "b/model"
    write_model(directory)
    shutil.copytree(directory, lagging_directory)
    with Triton(directory.parent) as first, Triton(lagging_directory.parent) as second:
        with Gateway("--model", directory, f"--triton={first.address},{second.address}") as gateway:
            write_model(directory, seed=1)
            wait_until(lambda: len(first.get_statistics("model")) == 2)
            wait_until(lambda: first.get_statistics("model")[1].inference_stats.success.count)
            assert gateway.post(json={"text": NOTE}).json()["model"]["version"] == "1"
            write_model(lagging_directory, seed=2)
            wait_until(lambda: gateway.get_metric("version_mismatches_total") > 1)
            assert gateway.post(json={"text": NOTE}).json()["model"]["version"] == "1"
            (lagging_directory / "2").rename(tmp_path / "wrong")
            shutil.copytree(directory / "2", tmp_path / "right").rename(lagging_directory / "2")
            wait_until(lambda: gateway.get_metric("model_version") == 2)


def test_a_triton_with_other_weights_is_never_used(tmp_path, triton):
    write_model(tmp_path / "small_en", seed=9)
    with Gateway("--model", tmp_path / "small_en", "--triton", triton.address) as gateway:
        reply = gateway.post(json={"text": "Gout."})
        assert gateway.get_admin_status("/readyz") == reply.status_code == 503
    assert "is not the gateway's" in reply.json()["error"]


@pytest.mark.parametrize("engine", [[], ["--triton=local"]], ids=["in process", "on Triton"])
def test_startup_skips_a_damaged_version(tmp_path, engine):
    directory = tmp_path / "repository/model"
    write_model(directory)
    add_damaged_version(directory, 2, "model.onnx")
    with Gateway("--model", directory, *engine) as gateway:
        assert gateway.post(json={"text": "Gout."}).json()["model"]["version"] == "1"


@pytest.mark.parametrize("damage", ["truncate", "rewrite"])
def test_changing_the_served_files_in_place_affects_no_worker(tmp_path, damage):
    write_model(tmp_path / "model")
    with Gateway("--model", tmp_path / "model") as gateway:
        expected = gateway.post(json={"text": NOTE}).json()
        for path in (tmp_path / "model/1").iterdir():
            path.write_bytes(b"" if damage == "truncate" else b"\x7f" * path.stat().st_size)
        wait_until(lambda: gateway.get_events("version_refused"))
        assert gateway.post(json={"text": NOTE}).json() == expected
        assert gateway.get_metric("restarts_total") == 0
        gateway.list_workers()[0].kill()
        wait_until(lambda: gateway.get_metric("restarts_total") == 1)
        assert gateway.post(json={"text": NOTE}).json() == expected
    assert expected["codes"]


def test_a_version_can_be_pinned_through_a_symlink(tmp_path):
    write_model(tmp_path / "stored")
    write_model(tmp_path / "stored", seed=1)
    (tmp_path / "model").symlink_to("stored")
    with Gateway("--model", tmp_path / "model/1") as gateway:
        model = gateway.post(json={"text": "Gout."}).json()["model"]
    assert (model["name"], model["version"]) == ("model", "1")


def test_triton_rejects_a_config_that_contradicts_the_graph(tmp_path, english_model):
    config = shutil.copytree(english_model, tmp_path / "small_en") / "config.pbtxt"
    config.write_text(config.read_text().replace("dims: [1]", "dims: [2]"))
    with Triton(tmp_path) as triton:
        with Gateway("--model", config.parent, "--triton", triton.address) as gateway:
            assert "Triton has not loaded" in gateway.post(json={"text": "Gout."}).json()["error"]
