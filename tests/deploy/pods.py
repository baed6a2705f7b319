"""Runs rendered pods as local processes, with only paths, addresses and ports replaced.

The image is stood in for by the Dockerfile's own ENV, ENTRYPOINT and compile step.
"""

import base64
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from tests.deploy.tools import IMAGE, NAMESPACE, ROOT, background, tool
from tests.support.servers import wait_until

from icdserve_gateway.local_triton.installer import find_triton_command
from icdserve_gateway.ports import find_free_port

_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
_HOST = rf"([\w-]+)\.{NAMESPACE}\.svc:(\d+)"


def instructions(name):
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.*)", text, re.MULTILINE)


def relocate(text, paths):
    pattern = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return re.sub(rf"(?<![\w/.])({pattern})(?![\w-])", lambda path: str(paths[path[1]]), text)


class Image:
    def __init__(self, directory):
        self.root = directory / "opt"
        self.root.mkdir()
        (self.entrypoint,) = map(json.loads, instructions("ENTRYPOINT"))
        self.env = dict(each.split("=") for line in instructions("ENV") for each in line.split())
        self.env["PATH"] = _PATH
        paths = {"/opt/icdserve": self.root, "/tmp": directory}
        environment = {name: relocate(text, paths) for name, text in self.env.items()}
        environment["PATH"] = _PATH
        compile_step = relocate(instructions("RUN")[-1], paths)
        subprocess.run(compile_step, shell=True, check=True, env=environment)


class Node:
    """One release's pods. `secrets` has each Secret's files, `claims` each claim's directory."""

    def __init__(self, rendered, image, directory, secrets=None, claims=None):
        self.rendered, self.image, self.directory, self.claims = rendered, image, directory, claims
        self.secrets = (secrets or {}) | {
            each["metadata"]["name"]: {k: base64.b64decode(v) for k, v in each["data"].items()}
            for each in rendered.all("Secret")
        }
        self.cleanup, self._ports, self._pods = ExitStack(), {}, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def port(self, component, name):
        (container,) = self.rendered.pod(component)["spec"]["containers"]
        (number,) = (p["containerPort"] for p in container["ports"] if p["name"] == name)
        return self._ports.setdefault(number, find_free_port())

    def selected(self, service):
        """The component whose pods a Service selects."""
        selector = service["spec"]["selector"]
        component = selector["app.kubernetes.io/component"]
        assert selector.items() <= self.rendered.pod(component)["metadata"]["labels"].items()
        return component

    def address(self, name, number):
        (service,) = (s for s in self.rendered.all("Service") if s["metadata"]["name"] == name)
        (target,) = (p["targetPort"] for p in service["spec"]["ports"] if p["port"] == int(number))
        return f"localhost:{self.port(self.selected(service), target)}"

    def start(self, component, **variables):
        self._pods += 1
        return Pod(self, component, self.directory / f"{component}-{self._pods}", variables)


class Pod:
    def __init__(self, node, component, directory, variables):
        self._node, self._component, self._variables = node, component, variables
        directory.mkdir()
        self.spec, self._log = node.rendered.pod(component)["spec"], directory / "log"
        self.volumes = {
            v["name"]: self._volume(v, directory / v["name"]) for v in self.spec["volumes"]
        }
        (self.container,) = self.spec["containers"]
        for container in self.spec.get("initContainers", ()):
            self._launch(container)
            if self.wait():
                return
        self._launch(self.container)

    @property
    def log(self):
        return self._log.read_text()

    def wait(self):
        return self.process.wait(180)

    def passes(self, probe):
        assert self.process.poll() is None, self.log
        get = self.container[probe]["httpGet"]
        url = f"http://127.0.0.1:{self._node.port(self._component, get['port'])}{get['path']}"
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False, timeout=30).is_success
        return False

    def ready(self):
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            wait_until(lambda probe=probe: self.passes(probe), 180)
        return self

    def _volume(self, volume, directory):
        if claim := volume.get("persistentVolumeClaim"):
            return self._node.claims[claim["claimName"]]
        directory.mkdir()
        sources = [each["secret"] for each in volume.get("projected", {}).get("sources", ())]
        if secret := volume.get("secret"):
            sources.append(secret | {"name": secret["secretName"]})
        for source in sources:
            for item in source["items"]:
                (directory / item["path"]).write_bytes(
                    self._node.secrets[source["name"]][item["key"]]
                )
        return directory

    def _launch(self, container):
        node, ours = self._node, container["image"] == IMAGE
        paths = {
            each["mountPath"]: self.volumes[each["name"]] for each in container["volumeMounts"]
        }
        if ours:
            paths["/opt/icdserve"] = node.image.root
        elif container["image"] in node.claims:  # An image of models.
            paths["/models"] = node.claims[container["image"]]
        ports = {
            str(each["containerPort"]): node.port(self._component, each["name"])
            for each in container.get("ports", ())
        }

        def local(text):
            text = re.sub(r"\$\((\w+)\)", lambda name: self._variables[name[1]], text)
            text = re.sub(r"(?<=[=:])\d+$", lambda n: str(ports.get(n[0], n[0])), text)
            text = re.sub(_HOST, lambda found: node.address(*found.groups()), text)
            return relocate(text.replace("0.0.0.0", "127.0.0.1"), paths)

        variables = dict(node.image.env) if ours else {}
        for source in container.get("envFrom", ()):
            variables |= {
                k: v.decode() for k, v in node.secrets[source["secretRef"]["name"]].items()
            }
        for each in container.get("env") or ():
            ref = each.get("valueFrom", {}).get("secretKeyRef")
            value = node.secrets[ref["name"]][ref["key"]].decode() if ref else each["value"]
            variables[each["name"]] = value
        environment = {name: local(text) for name, text in variables.items()}
        environment["PATH"] = f"{tool('rclone').parent}{os.pathsep}{_PATH}"
        first = container.get("command", node.image.entrypoint if ours else [])
        command = list(map(local, first + container["args"]))
        if command[0] == "tritonserver":
            stand_in, needed = find_triton_command()
            command[:1], environment = stand_in, needed | environment | {"PATH": needed["PATH"]}
        running = background(command, self._log, env=environment, start_new_session=True)
        self.process = node.cleanup.enter_context(running)
        node.cleanup.callback(_stop, self.process)


def _stop(process):
    """As when a container ends, its children end too."""
    if process.poll() is None:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
