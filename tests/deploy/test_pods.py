"""The rendered command lines and environments run the real programs."""

import json
import ssl

import httpx
import pytest
import trustme
from tests.deploy.pods import Node
from tests.deploy.tools import Rendered, background, tool
from tests.support.servers import wait_until

from icdserve import Client
from icdserve.backbone.triton_config import ENGINE_CACHE
from icdserve.errors import UnavailableError
from icdserve_gateway.local_triton.process import ARGUMENTS, build_trace_arguments
from icdserve_gateway.ports import find_free_port
from icdserve_gateway.settings import Settings

NOTE = "Essential hypertension."


def claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def create_tls_secret(authority):
    certificate = authority.issue_cert("localhost")
    return {
        "ca.crt": authority.cert_pem.bytes(),
        "tls.crt": certificate.cert_chain_pems[0].bytes(),
        "tls.key": certificate.private_key_pem.bytes(),
    }


def test_an_image_name_alone_gives_a_service_that_compiles_nothing_and_drains(image, tmp_path):
    before = read_modification_times(image.root)
    with Node(Rendered(), image, tmp_path, claims={}) as node:
        gateway = node.start("gateway").ready()
        test = node.start("test")
        assert test.wait() == 0, test.log
        url = f"http://{node.address('icdserve', 8080)}/v1/code"
        assert httpx.post(url, json={"text": NOTE}, trust_env=False).status_code == 401

        gateway.process.terminate()
        wait_until(lambda: not gateway.passes("readinessProbe"))
        key = {"x-api-key": node.secrets["icdserve-keys"]["api-key"].decode()}
        assert "I10" in httpx.post(url, json={"text": NOTE}, headers=key, trust_env=False).text
        assert gateway.process.wait(gateway.spec["terminationGracePeriodSeconds"]) == 0

    assert read_modification_times(image.root) == before
    compiled = [
        sorted(path.name for path in directory.rglob("*.nbc"))
        for directory in (image.root, gateway.volumes["tmp"])
    ]
    assert compiled[0] and compiled[0] == compiled[1]


def test_triton_serves_the_built_in_model_and_helm_test_can_fail(image, tmp_path):
    values = {"gateway": {"workers": 1}, "auth": {"enabled": False}, "test": {"code": "K35"}}
    with Node(Rendered(values, "values-triton-cpu.yaml"), image, tmp_path, claims={}) as node:
        triton, gateway = node.start("triton"), node.start("gateway")
        triton.ready(), gateway.ready()
        test = node.start("test")
        assert test.wait() == 1
        assert ",I10," in test.log and "did not get K35" in test.log


def test_an_old_version_on_the_gpu_values_with_mutual_tls_on_both_hops(image, repository, tmp_path):
    authorities = {name: trustme.CA() for name in ("server", "caller", "triton", "gateway")}
    secrets = {name: create_tls_secret(authority) for name, authority in authorities.items()}
    secrets["keys"] = {"keys": b"ehr:0123456789abcdef", "api-key": b"0123456789abcdef"}
    (tmp_path / "out").mkdir()
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text(NOTE)
    values = {
        "models": {
            "source": {"volume": claim("models")},
            "versions": {"en": 1, "zh": 1, "plain": 1},
            "default": "en",
        },
        "auth": {"secretName": "keys"},
        "tls": {"secretName": "server", "clientSecretName": "caller"},
        "triton": {"tls": {"secretName": "triton", "clientSecretName": "gateway"}},
        "gateway": {"workers": 1, "settings": {"max-bulk-tokens": 2_000_000, "audit": False}},
        "backfill": {"enabled": True, "viaGateway": True, "shards": 1}
        | {"inputVolume": claim("in"), "outputVolume": claim("out")},
        "loadtest": {"enabled": True, "workers": 1}
        | {"options": {"duration": 1, "warm-up": 0, "calls": "grpc,http", "p99-ms": 10_000}},
    }
    claims = {"models": repository, "in": tmp_path / "in", "out": tmp_path / "out"}
    rendered = Rendered(values, "values-triton-gpu.yaml")
    with Node(rendered, image, tmp_path, secrets, claims) as node:
        triton, gateway = node.start("triton"), node.start("gateway")
        triton.ready(), gateway.ready()
        jobs = [node.start(name) for name in ("test", "load-master", "load-worker")]
        jobs.append(node.start("backfill", JOB_COMPLETION_INDEX="0"))
        assert [job.wait() for job in jobs] == [0] * 4, [job.log for job in jobs]

        context = ssl.create_default_context()
        authorities["server"].configure_trust(context)
        url = f"https://{node.address('icdserve', 8080)}/v1/models"
        with pytest.raises(httpx.TransportError):
            httpx.get(url, verify=context, trust_env=False)
        with Client(node.address("icdserve-headless", 50051), retry=False) as plain:  # noqa: SIM117
            with pytest.raises(UnavailableError):
                plain.code(NOTE)

    model = json.loads((tmp_path / "out/part-0.jsonl").read_text())["model"]
    assert (model["name"], model["version"], model["backbone"]) == ("en", "1", True)
    assert sorted(path.name for path in triton.volumes["models"].iterdir()) == ["en", "zh"]
    report = json.loads((jobs[1].volumes["report"] / "report.json").read_text())
    assert report["models"] == ["en", "zh"]
    assert '"audit"' not in gateway.log


def test_triton_has_the_flags_and_the_cache_that_the_gateway_counts_on():
    collector = "http://collector:4318/"
    rendered = Rendered(
        {"gateway": {"settings": {"otlp-endpoint": collector}}}, "values-triton-gpu.yaml"
    )
    (container,) = rendered.pod("triton")["spec"]["containers"]
    assert set(build_trace_arguments(Settings(otlp_endpoint=collector))) <= set(container["args"])
    assert {flag for flag in ARGUMENTS if flag.startswith("--grpc")} <= set(container["args"])
    writable = [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")]
    assert writable == ["/tmp", ENGINE_CACHE]
    probe = container["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 1800


def backfill_values(source, version, shards):
    return {
        "models": {"source": source, "versions": {"en": version}, "rclone": {"secretName": "s3"}},
        "backfill": {"enabled": True, "shards": shards, "options": {"workers": 1}}
        | {"inputVolume": claim("in"), "outputVolume": claim("out")},
    }


def test_backfill_shards_hold_every_note_once_with_a_model_from_an_image(
    image, repository, tmp_path
):
    claims = {"models:1": repository, "in": tmp_path / "in", "out": tmp_path / "out"}
    claims["in"].mkdir(), claims["out"].mkdir()
    notes = [{"id": str(number), "text": NOTE if number else ""} for number in range(300)]
    (claims["in"] / "notes.jsonl").write_text("\n".join(map(json.dumps, notes)))
    rendered = Rendered(backfill_values({"image": "models:1"}, 2, shards=2))
    with Node(rendered, image, tmp_path, claims=claims) as node:
        shards = [node.start("backfill", JOB_COMPLETION_INDEX=index) for index in "01"]
        statuses = sorted(shard.wait() for shard in shards)

    final = rendered.one("Job")["spec"]["podFailurePolicy"]["rules"][-1]["onExitCodes"]["values"]
    assert statuses == [0, *final], [shard.log for shard in shards]
    parts = [part.read_text().splitlines() for part in claims["out"].glob("part-*.jsonl")]
    results = [json.loads(line) for part in parts for line in part]
    assert sorted(int(result["id"]) for result in results) == list(range(300))
    assert {result["model"]["version"] for result in results if "model" in result} == {"2"}


def test_a_model_comes_from_object_storage_and_a_missing_version_stops_the_pod(
    image, repository, tmp_path
):
    address = f"127.0.0.1:{find_free_port()}"
    store = [
        tool("rclone"),
        "serve",
        "s3",
        repository,
        f"--addr={address}",
        "--auth-key=reader,test-secret",
    ]
    secret = {
        "RCLONE_S3_ENDPOINT": f"http://{address}".encode(),
        "RCLONE_S3_ACCESS_KEY_ID": b"reader",
        "RCLONE_S3_SECRET_ACCESS_KEY": b"test-secret",
    }

    def triton(version):
        values = backfill_values({"remote": ":s3,provider=Other:/"}, version, shards=1)
        (tmp_path / str(version)).mkdir()
        rendered = Rendered(values, "values-triton-cpu.yaml")
        return Node(rendered, image, tmp_path / str(version), {"s3": secret}, {})

    with background(store, tmp_path / "s3.log", env={"HOME": str(tmp_path)}):
        wait_until(lambda: address in (tmp_path / "s3.log").read_text())
        with triton(2) as node:
            fetched = node.start("triton").ready().volumes["models"]
        assert sorted(path.name for path in (fetched / "en").iterdir()) == ["2", "config.pbtxt"]
        with triton(9) as node:
            pod = node.start("triton")
            assert pod.wait() != 0 and "en/9" in pod.log
