"""The programs that `make test-deploy` installs, and the chart as they render it."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/icdserve"
IMAGE = "registry.example.com/icdserve:1"
NAMESPACE = "coding"


def tool(name):
    found = next(ROOT.glob(f".tools/*/bin/{name}"), None)
    assert found, f"{name} is missing. `make test-deploy` installs it."
    return found


def run(name, *arguments, input=None, check=True, kubeconfig=os.devnull):
    """No cluster but the one in `kubeconfig` is ever reached."""
    command = [tool(name), *map(str, arguments)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(ROOT / ".tools/home")}
    environment["KUBECONFIG"] = str(kubeconfig)
    done = subprocess.run(command, input=input, env=environment, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def helm(*arguments, values=None, files=(), **options):
    flags = [f"--values={CHART / name}" for name in files]
    given = json.dumps({"image": IMAGE} | (values or {}))
    return run("helm", *arguments, CHART, *flags, "--values=-", input=given, **options)


class Rendered:
    def __init__(self, values=None, *files):
        text = helm("template", "icdserve", "-n", NAMESPACE, values=values, files=files).stdout
        self.objects = list(filter(None, yaml.safe_load_all(text)))

    def all(self, kind, component=None):
        return [
            each
            for each in self.objects
            if each["kind"] == kind
            and component in (None, each["metadata"]["labels"]["app.kubernetes.io/component"])
        ]

    def one(self, kind, component=None):
        (found,) = self.all(kind, component)
        return found

    def pod(self, component):
        (found,) = (o for k in ("Deployment", "Job", "Pod") for o in self.all(k, component))
        return found["spec"].get("template", found)


@contextmanager
def background(command, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            stdin=subprocess.DEVNULL,
            **options,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
