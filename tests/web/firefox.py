"""Drive a stock Firefox through WebDriver BiDi. Playwright needs commands that its ESR lacks."""

import json
import subprocess
from contextlib import closing, contextmanager
from itertools import count

import websocket
from tests.support.servers import wait_until
from tests.web.pages import find_program

KEYS = {
    "Control": "\ue009",
    "Shift": "\ue008",
    "Enter": "\ue007",
    "Home": "\ue011",
    "Delete": "\ue017",
}


@contextmanager
def launch_firefox(profile_directory):
    """Yield a `Firefox` with a new profile in `profile_directory`, which takes its downloads."""
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(profile_directory / "downloads"),
        "browser.download.alwaysOpenPanel": False,
        "dom.ipc.processPrelaunch.enabled": False,
    }
    (profile_directory / "downloads").mkdir()
    (profile_directory / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(each)});\n' for name, each in preferences.items())
    )
    program = find_program("FIREFOX", "firefox-esr", "firefox")
    options = ("--headless", "--remote-debugging-port=0", "--profile", profile_directory)
    process = subprocess.Popen([program, *options, "about:blank"])
    try:
        server_file = profile_directory / "WebDriverBiDiServer.json"
        server = json.loads(wait_until(lambda: server_file.exists() and server_file.read_text()))
        url = f"ws://127.0.0.1:{server['ws_port']}/session"
        connection = websocket.create_connection(url, 60, suppress_origin=True, http_no_proxy=["*"])
        with closing(connection):
            yield Firefox(connection, profile_directory / "downloads")
    finally:
        process.terminate()
        process.wait()


class Firefox:
    def __init__(self, connection, download_directory):
        self._connection, self._ids, self._downloads = connection, count(), download_directory
        self.errors = []
        capabilities = {"alwaysMatch": {"unhandledPromptBehavior": "accept"}}
        self._send("session.new", capabilities=capabilities)
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def _send(self, method, **parameters):
        id = next(self._ids)
        self._connection.send(json.dumps({"id": id, "method": method, "params": parameters}))
        while (message := json.loads(self._connection.recv())).get("id") != id:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _run_script(self, expression):
        target = {"context": self._context}
        reply = self._send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return reply["result"]

    def _perform_actions(self, source, actions):
        sources = [{"type": source, "id": source, "actions": actions}]
        self._send("input.performActions", context=self._context, actions=sources)

    def open_url(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        return json.loads(self._run_script(f"JSON.stringify(({expression}) ?? null)")["value"])

    def get_texts(self, selector):
        nodes = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"Array.from({nodes}, node => node.textContent)")

    def wait_for_element(self, selector):
        """Return a reference to the first element that matches `selector`, once there is one."""
        script = f"document.querySelector({json.dumps(selector)})"
        return {"sharedId": wait_until(lambda: self._run_script(script).get("sharedId"))}

    def press(self, *chords):
        """Press each of `chords`: a character, a name in KEYS, or several joined by "+"."""
        actions = []
        for chord in chords:
            keys = [KEYS.get(name, name) for name in chord.split("+")]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self._perform_actions("key", actions)

    def click(self, selector):
        origin = {"type": "element", "element": self.wait_for_element(selector)}
        self.drag_mouse({"x": 0, "y": 0, "origin": origin})

    def drag_mouse(self, start, *positions):
        moves = [{"type": "pointerMove", **each} for each in (start, *positions)]
        down, up = ({"type": type, "button": 0} for type in ("pointerDown", "pointerUp"))
        self._perform_actions("pointer", [moves[0], down, *moves[1:], up])

    def choose_files(self, selector, *paths):
        element, files = self.wait_for_element(selector), list(map(str, paths))
        self._send("input.setFiles", context=self._context, element=element, files=files)

    def read_download(self):
        """Return the content of the next downloaded JSON Lines file, and delete the file."""
        [path] = wait_until(lambda: [*self._downloads.glob("*.jsonl")])
        content = wait_until(path.read_bytes)
        path.unlink()
        return content
