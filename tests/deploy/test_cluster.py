"""The chart against a real Kubernetes API server, in namespaces that enforce `restricted`."""

import json
from functools import partial

import pytest
import trustme
from tests.deploy.tools import CHART, Rendered, background, helm, run, tool
from tests.support.servers import wait_until

from icdserve_gateway.ports import find_free_port

CLAIM = {"persistentVolumeClaim": {"claimName": "data"}}
PEER = {"namespaceSelector": {"matchLabels": {"team": "ehr"}}}
EVERYTHING = {
    "fullnameOverride": "a-name-so-long-that-no-suffix-would-fit-after-it-in-a-label",
    "models": {"source": {"remote": ":s3:bucket"}, "versions": {"en": 1, "zh": 4}, "default": "zh"},
    "tls": {"secretName": "server", "clientSecretName": "caller"},
    "gateway": {"podLabels": {"team": "coding"}, "nodeSelector": {"pool": "cpu"}},
    "triton": {"tls": {"secretName": "a", "clientSecretName": "b"}, "engineCache": CLAIM},
    "ingress": {"http": {"host": "icd.example.com"}, "grpc": {"host": "grpc.example.com"}},
    "networkPolicy": {"clients": [PEER]},
    "monitoring": {"labels": {"release": "prometheus"}},
    "loadtest": {"enabled": True, "notesVolume": CLAIM, "options": {"notes": "/mnt/notes"}},
    "backfill": {"enabled": True, "inputVolume": CLAIM, "outputVolume": CLAIM},
}
CASES = {path.stem: ([path.name], {}) for path in sorted(CHART.glob("values*.yaml"))} | {
    "everything": (["values-triton-gpu.yaml", "values-production.yaml"], EVERYTHING)
}


def definition(kind):
    """Only the Prometheus Operator's kinds, not their schemas: test_monitoring reads the specs."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced"}
        | {"names": names, "versions": [version]},
    }


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    store, peers, port = f"http://127.0.0.1:{find_free_port()}", find_free_port(), find_free_port()
    trustme.CA().private_key_pem.write_to_path(directory / "accounts.key")
    (directory / "tokens").write_text("test-token,admin,admin,system:masters\n")
    config = directory / "kubeconfig"
    cluster = {"server": f"https://127.0.0.1:{port}"}
    cluster["certificate-authority"] = str(directory / "apiserver.crt")
    config.touch(0o600)
    config.write_text(
        json.dumps(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": "test-token"}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )
    )
    etcd = [tool("etcd"), f"--data-dir={directory / 'etcd'}", f"--listen-client-urls={store}"]
    etcd += [f"--advertise-client-urls={store}", f"--listen-peer-urls=http://127.0.0.1:{peers}"]
    server = [
        *(tool("kube-apiserver"), f"--etcd-servers={store}", f"--cert-dir={directory}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        f"--token-auth-file={directory / 'tokens'}",
        f"--service-account-key-file={directory / 'accounts.key'}",
        f"--service-account-signing-key-file={directory / 'accounts.key'}",
        *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--authorization-mode=RBAC", "--endpoint-reconciler-type=none"),
    ]
    kubectl = partial(run, "kubectl", kubeconfig=config)
    with background(etcd, directory / "etcd.log"), background(server, directory / "server.log"):
        wait_until(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, 120)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            kubectl("create", "--filename=-", input=json.dumps(definition(kind)))
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield config


def restricted(kubeconfig, name):
    modes = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    namespace = {"apiVersion": "v1", "kind": "Namespace"}
    namespace["metadata"] = {"name": name, "labels": modes}
    kubectl = partial(run, "kubectl", f"--namespace={name}", kubeconfig=kubeconfig)
    kubectl("create", "--filename=-", input=json.dumps(namespace))
    return kubectl


STRICTLY = ("apply", "--dry-run=server", "--warnings-as-errors", "--validate=strict", "-f", "-")


@pytest.mark.parametrize("case", CASES)
def test_installs_upgrades_and_rolls_back(kubeconfig, case):
    (files, values), kubectl = CASES[case], restricted(kubeconfig, case)
    release = partial(helm, "-n", case, files=files, values=values, kubeconfig=kubeconfig)

    def state():
        objects = json.loads(kubectl("get", "deployments,secrets", "-o", "json").stdout)["items"]
        pods = [o["spec"]["template"]["spec"] for o in objects if o["kind"] == "Deployment"]
        (key,) = (o["data"] for o in objects if o.get("type") == "Opaque")
        return pods, key

    assert release("install", "icdserve").stderr == ""
    installed = state()
    kubectl(*STRICTLY[:-2], "--server-side", "--force-conflicts", "-f", "-",
            input=release("template", "icdserve").stdout)  # fmt: skip

    models = {"source": {"volume": CLAIM}, "versions": {"en": 2}}
    newer = values | {"image": "registry.example.com/icdserve:2", "models": models}
    assert release("upgrade", "icdserve", values=newer).stderr == ""
    pods, key = state()
    assert [pod["initContainers"][0]["args"] for pod in pods] == [["en/2"]] * len(pods)
    assert key == installed[1]

    assert run("helm", "rollback", "icdserve", "-n", case, kubeconfig=kubeconfig).stderr == ""
    assert state() == installed


def test_the_check_notices_a_pod_that_is_not_restricted(kubeconfig):
    values = {"podSecurityContext": {"runAsNonRoot": False}}
    manifests = helm("template", "a", "-n", "root", "--skip-tests", values=values).stdout
    refused = restricted(kubeconfig, "root")(*STRICTLY, input=manifests, check=False)
    assert refused.returncode and "PodSecurity" in refused.stderr


def test_root_file_systems_and_models_are_read_only():
    rendered = Rendered(EVERYTHING, *CASES["everything"][0])
    for name in ("gateway", "triton", "test", "backfill", "load-master", "load-worker"):
        pod = rendered.pod(name)["spec"]
        for container in pod.get("initContainers", []) + pod["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
        mounts = pod["containers"][0]["volumeMounts"]
        assert all(each["readOnly"] for each in mounts if each["name"] in ("models", "input"))


def test_only_the_gateway_may_call_triton():
    rendered = Rendered({}, "values-triton-cpu.yaml")
    policy = rendered.one("NetworkPolicy", "triton")["spec"]
    assert policy["podSelector"]["matchLabels"] == rendered.pod("triton")["metadata"]["labels"]
    gateway = {"podSelector": {"matchLabels": rendered.pod("gateway")["metadata"]["labels"]}}
    rules = [rule for rule in policy["ingress"] if rule["ports"] != [{"port": "metrics"}]]
    assert rules == [{"ports": [{"port": "grpc"}], "from": [gateway]}]


def test_an_autoscaler_alone_decides_the_replicas():
    rendered = Rendered({}, "values-triton-gpu.yaml", "values-production.yaml")
    for name in ("gateway", "triton"):
        deployment = rendered.one("Deployment", name)
        assert "replicas" not in deployment["spec"]
        target = rendered.one("HorizontalPodAutoscaler", name)["spec"]["scaleTargetRef"]
        assert target["name"] == deployment["metadata"]["name"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": ""}, "Set `image`"),
        ({"gateway": {"replica": 3}}, "replica"),
        ({"tls": {"clientSecretName": "callers"}}, "secretName"),
        ({"models": {"versions": {"en": 1}}}, "models.source"),
        ({"models": {"source": {"image": "a"}}}, "models.versions"),
        ({"models": {"source": {"image": "a", "remote": "b"}, "versions": {"a": 1}}}, "source"),
        ({"models": {"source": {"image": "a"}, "versions": {"a": 1, "b": 1}}}, "models.default"),
        ({"models": {"source": {"image": "a"}, "versions": {"../a": 1}}}, "../a"),
        ({"backfill": {"enabled": True, "inputVolume": CLAIM}}, "outputVolume"),
    ],
)
def test_wrong_values_are_refused_by_name(values, named):
    refused = helm("template", "icdserve", values=values, check=False)
    assert refused.returncode and named in refused.stderr
