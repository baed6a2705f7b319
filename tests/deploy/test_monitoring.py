"""A real Prometheus scrapes the rendered gateway and Triton while the rendered Locust Job runs."""

import json
import re
import time
from contextlib import suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
import yaml
from tests.deploy.pods import Node
from tests.deploy.tools import NAMESPACE, ROOT, Rendered, background, run, tool
from tests.support.servers import wait_until

from icdserve_gateway.ports import find_free_port

VALUES = {
    "models": {"source": {"image": "models:1"}, "versions": {"en": 3, "zh": 1}, "default": "en"},
    "gateway": {"settings": {"poll-seconds": 0.2}},
    "triton": {"enabled": True, "autoscaling": {"enabled": True, "queueMilliseconds": 5}},
    "monitoring": {"enabled": True, "interval": "1s"},
    "loadtest": {
        "enabled": True,
        "options": {"rate": 60, "duration": 6, "warm-up": 0, "p99-ms": 10_000}
        | {"calls": "grpc=4,http=2,batch,stream", "batch-size": 4},
    },
}


@pytest.fixture(scope="module")
def rendered():
    return Rendered(VALUES)


@pytest.fixture(scope="module")
def rules_file(rendered, tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(yaml.safe_dump(rendered.one("PrometheusRule")["spec"]))
    return path


def rules_of(rendered):
    groups = rendered.one("PrometheusRule")["spec"]["groups"]
    return [rule for group in groups for rule in group["rules"]]


def panel_queries(rendered):
    (text,) = rendered.one("ConfigMap")["data"].values()
    targets = (target for panel in json.loads(text)["panels"] for target in panel["targets"])
    return [target["expr"].replace("$__rate_interval", "1m") for target in targets]


def scrape_configs(node):
    """What the Prometheus Operator makes of each ServiceMonitor."""
    for monitor in node.rendered.all("ServiceMonitor"):
        (endpoint,) = monitor["spec"]["endpoints"]
        (address,) = (
            node.address(service["metadata"]["name"], port["port"])
            for service in node.rendered.all("Service")
            if monitor["spec"]["selector"]["matchLabels"].items()
            <= service["metadata"]["labels"].items()
            for port in service["spec"]["ports"]
            if port["name"] == endpoint["port"]
        )
        labels = {"namespace": NAMESPACE, "pod": "pod-1"}
        labels |= {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"]}
        yield {
            "job_name": monitor["metadata"]["name"],
            "scrape_interval": endpoint["interval"],
            "metrics_path": endpoint["path"],
            "static_configs": [{"targets": [address], "labels": labels}],
        }


@pytest.fixture(scope="module")
def loaded(rendered, rules_file, image, repository, tmp_path_factory):
    directory, address = tmp_path_factory.mktemp("monitoring"), f"127.0.0.1:{find_free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query"
        reply = httpx.get(url, params={"query": expression}, trust_env=False, timeout=60).json()
        assert reply["status"] == "success", reply
        return [float(series["value"][1]) for series in reply["data"]["result"]]

    def scraped():
        with suppress(httpx.TransportError, ValueError):
            return query("sum(up)") == [2]

    with Node(rendered, image, directory, claims={"models:1": repository}) as node:
        servers = [node.start("triton"), node.start("gateway")]
        config = {"global": {"evaluation_interval": "1s"}, "rule_files": [str(rules_file)]}
        config["scrape_configs"] = list(scrape_configs(node))
        (directory / "config.yaml").write_text(yaml.safe_dump(config))
        command = [tool("prometheus"), f"--config.file={directory / 'config.yaml'}"]
        command += [f"--storage.tsdb.path={directory / 'data'}", f"--web.listen-address={address}"]
        node.cleanup.enter_context(background(command, directory / "prometheus.log"))
        for server in servers:
            server.ready()
        wait_until(scraped)
        jobs = [node.start(name) for name in ("load-master", "load-worker", "load-worker")]
        # A stall in Triton gives a latency that both sides must see, on any machine.
        wait_until(lambda: '"method":"Code"' in servers[1].log)
        triton = psutil.Process(servers[0].process.pid)
        triton.suspend()
        time.sleep(1.5)
        triton.resume()
        assert [job.wait() for job in jobs] == [0] * 3, [job.log for job in jobs]
        (step,) = json.loads((jobs[0].volumes["report"] / "report.json").read_text())["steps"]
        coded = 'sum(icdserve_requests_total{method=~"Code.*", status="OK"})'
        wait_until(lambda: query(coded) == [step["calls"]])
        yield SimpleNamespace(query=query, step=step)


def test_every_query_runs_and_names_only_series_that_exist(rendered, loaded):
    queries = panel_queries(rendered) + [rule["expr"] for rule in rules_of(rendered)]
    for expression in queries:
        loaded.query(expression)
        selectors = re.findall(r"[\w:]+\{[^}]*\}", expression)
        assert selectors
        assert [each for each in selectors if not loaded.query(each)] == []
        assert all(f'namespace="{NAMESPACE}"' in each for each in selectors)
    assert [each for each in panel_queries(rendered) if not loaded.query(each)] == []


def test_the_gateways_histogram_agrees_with_locust(loaded):
    seen = loaded.step["by_kind"]["grpc"]
    series = 'icdserve_request_duration_seconds_bucket{protocol="grpc", method="Code"}'
    assert max(loaded.query(series)) == seen["calls"] > 100
    for name, share in (("p90_ms", 0.9), ("p99_ms", 0.99)):
        (seconds,) = loaded.query(f"histogram_quantile({share}, {series})")
        # Within one bucket, whose upper edge is at most 2.5 times its lower one.
        assert 1 / 2.5 <= seen[name] / (1000 * seconds) <= 2.5
    assert seen["p99_ms"] > 1000


GATEWAY = f'namespace="{NAMESPACE}", job="icdserve-gateway"'
HEALTHY = {
    "up{}": "1",
    'icdserve_requests_total{status="OK"}': "+1000",
    'icdserve_requests_total{status="UNAVAILABLE"}': "+1",
    'icdserve_requests_total{status="RESOURCE_EXHAUSTED"}': "+2",
    'icdserve_requests_total{status="INVALID_ARGUMENT"}': "+100",
    'icdserve_request_duration_seconds_bucket{method="Code", le="0.1"}': "+999",
    'icdserve_request_duration_seconds_bucket{method="Code", le="1"}': "+1000",
    'icdserve_request_duration_seconds_bucket{method="Code", le="+Inf"}': "+1000",
    'icdserve_triton_replicas{state="up"}': "2",
    'icdserve_model_ready{model="en"}': "1",
    'icdserve_model_version{model="en"}': "3",
    'icdserve_model_wanted_version{model="en"}': "3",
    'icdserve_version_mismatches_total{model="en"}': "+0",
    'icdserve_restarts_total{process="worker"}': "+0",
    'icdserve_note_tokens_sum{model="en"}': "+100000",
    'icdserve_unknown_tokens_total{model="en"}': "+5000",
    'icdserve_note_codes_count{model="en"}': "+1000",
    'icdserve_note_codes_sum{model="en"}': "+6000",
}
# A fault: the series that changes after a healthy day, to what, and the alerts four hours later.
FAULTS = [
    ("up", "1", []),
    ("up", "0", ["GatewayDown"]),
    ("UNAVAILABLE", "+14", ["ErrorBudgetSlowBurn"]),
    ("UNAVAILABLE", "+50", ["ErrorBudgetFastBurn", "ErrorBudgetSlowBurn"]),
    ("RESOURCE_EXHAUSTED", "+50", ["Shedding"]),
    ('le="0.1"', "+950", ["SlowNotes"]),
    ("triton_replicas", "0", ["TritonDown"]),
    ("model_ready", "0", ["ModelUnready"]),
    ("mismatches", "+5", ["VersionMismatch"]),
    ("wanted_version", "4", ["VersionMismatch"]),
    ("restarts", "+2", ["WorkersDying"]),
    ("unknown_tokens", "+30000", ["VocabularyDrift"]),
    ("note_codes_sum", "+0", ["CodeDrift"]),
    ("note_codes_sum", "+15000", ["CodeDrift"]),
]


def fault_test(changed, to, alerts):
    """Samples come every two minutes: gauges hold a value, and counters rise by one."""
    before, after = 720, 120
    faulty = next(name for name in HEALTHY if changed in name)
    inputs = []
    for name, usual in HEALTHY.items():
        later = to if name == faulty else usual
        values = f"{usual}+0x{before - 1} {later}+0x{after}"
        if usual.startswith("+"):
            values = f"0{usual}x{before - 1} {int(usual) * before}{later}x{after}"
        inputs.append({"series": name.replace("{", f"{{{GATEWAY}, "), "values": values})
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "28h",
        "exp_samples": [{"labels": f'{{alertname="Icdserve{a}"}}', "value": 1} for a in alerts],
    }
    return {"interval": "2m", "input_series": inputs, "promql_expr_test": [firing]}


def test_each_alert_fires_on_its_own_fault_and_no_other(rendered, rules_file):
    alerts = {rule["alert"] for rule in rules_of(rendered) if "alert" in rule}
    assert alerts == {f"Icdserve{name}" for *_, names in FAULTS for name in names}
    suite = {"rule_files": [str(rules_file)], "evaluation_interval": "5m"}
    suite["tests"] = [fault_test(*fault) for fault in FAULTS]
    rules_file.with_name("suite.yaml").write_text(yaml.safe_dump(suite))
    run("promtool", "test", "rules", rules_file.with_name("suite.yaml"))


def test_each_alert_links_to_its_runbook_entry(rendered):
    entries = re.findall(r"^## (Icdserve\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    links = [r["annotations"]["runbook_url"] for r in rules_of(rendered) if "alert" in r]
    assert links == [f"docs/runbook.md#{entry.lower()}" for entry in entries]


def test_the_documented_adapter_rule_feeds_the_autoscaler(rendered):
    manual = (ROOT / "docs/deployment.md").read_text()
    (series,) = re.findall(r"seriesQuery: '?([\w:]+)", manual)
    assert series in [rule.get("record") for rule in rules_of(rendered)]
    *_, metric = rendered.one("HorizontalPodAutoscaler")["spec"]["metrics"]
    assert f"as: {metric['pods']['metric']['name']}" in manual
