"""Drive the web page as a coder does."""

import json
import os
import shutil
import time

from playwright.sync_api import expect

KEY = "a-key-for-the-page-tests"
IF_ASKED = object()
"""An answer to the download dialog, if it opens: download without deciding anything."""
_COUNT_OBJECT_URLS = """() => {
    const create = (window.createObjectURL ??= URL.createObjectURL);
    window.fileCount = 0;
    URL.createObjectURL = blob => (window.fileCount++, create(blob));
}"""
GET_WORDS_BOX = """(body, words) => {
    const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
    const range = new Range();
    let start = body.textContent.indexOf(words), end = start + words.length;
    for (let node; (node = walker.nextNode()) && end > 0; ) {
        if (start >= 0 && start < node.length) range.setStart(node, start);
        if (end <= node.length) range.setEnd(node, end);
        start -= node.length, end -= node.length;
    }
    return range.getBoundingClientRect().toJSON();
}"""
_CHROMIUM_ARGUMENTS = (
    *("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"),
)


def find_program(variable, *names):
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    assert path, f"Install {names[0]}, or set {variable} to its path."
    return path


def launch_chromium(playwright):
    path = find_program("CHROMIUM", "chromium")
    return playwright.chromium.launch(executable_path=path, args=_CHROMIUM_ARGUMENTS)


def slice_spans(record):
    """Return the code and the text of each span of a downloaded `record`."""
    sections = record.get("sections") or [record]
    return [
        (span["code"], sections[span["section"]]["text"][span["start"] : span["end"]])
        for span in record["spans"]
    ]


class CoderPage:
    def __init__(self, context, url, key):
        self.page = page = context.new_page()
        self.errors, self.urls = [], []
        page.on("pageerror", lambda error: self.errors.append(error.message))
        page.on("console", self._record_console_error)
        page.on("request", lambda request: self.urls.append(request.url))
        if key:
            page.add_init_script(f"sessionStorage.setItem('icdserve.key', '{key}')")
        self.url, self.key = url, key

    def load(self):
        self.page.goto(self.url)
        if self.key:
            expect(self["#model option"].first).to_be_attached()

    def assert_no_faults(self):
        """Fail on a script error, a CSP violation, or a request elsewhere or with a query."""
        errors, self.errors = self.errors, []
        assert errors == []
        assert all(url.removeprefix("blob:").startswith(f"{self.url}/") for url in self.urls)
        assert not any("?" in url for url in self.urls)

    def _record_console_error(self, message):
        is_api_call = any(path in str(message.location) for path in ("/v1/", "/page/"))
        if message.type == "error" and not (is_api_call and "Failed to load" in message.text):
            self.errors.append(message.text)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def insert_text(self, text):
        self.page.keyboard.insert_text(text)

    def code_text(self, text):
        self["#whole"].fill(text)
        return self.code_draft()

    def code_draft(self):
        return self.wait_for_result(lambda: self.press("Control+Enter"))

    def edit_and_code(self, text, *keys):
        """Open the editor, press `keys` to position the caret, insert `text`, and code the note."""
        self["#edit"].click()
        self.press(*keys)
        self.insert_text(text)
        return self.code_draft()

    def wait_for_result(self, action):
        """Return the server's result for the request that `action` causes, once it is displayed."""
        paths = ("/v1/code", "/v1/code/encounter")
        with self.page.expect_response(lambda response: response.url.endswith(paths)) as response:
            action()
        self.wait_until_idle()
        return response.value.json()

    def wait_until_idle(self):
        self.page.wait_for_selector('body[aria-busy="false"]')

    def choose_setting(self, setting):
        return self.wait_for_result(self[f'#setting [value="{setting}"]'].click)

    def choose_model(self, name):
        return self.wait_for_result(lambda: self["#model"].select_option(name))

    def open_files(self, contents_by_name):
        self["#file"].set_input_files(
            [
                {"name": name, "mimeType": "application/octet-stream", "buffer": content}
                for name, content in contents_by_name.items()
            ]
        )

    def open_note(self, label):
        """Open the other note whose menu entry contains `label`."""
        value = self["#notes option"].filter(has_text=label).get_attribute("value")
        self["#notes"].select_option(value)

    def get_row(self, code):
        return self[f'#codes li[data-code="{code}"]']

    def select_code(self, code):
        self.get_row(code).locator(".summary").click()

    def decide_code(self, code, decision):
        self.get_row(code).locator(f'[value="{decision}"]').click()

    def get_highlights(self):
        return self['#text [data-style="selected"]'].all_text_contents()

    def get_decisions(self):
        pairs = self["#codes li"].evaluate_all(
            "rows => rows.map(({dataset}) => [dataset.code, dataset.decision])"
        )
        return {code: decision for code, decision in pairs if decision}

    def add_code(self, query, code):
        self.press("/")
        self.page.keyboard.type(query)
        self.press("Enter")
        expect(self.get_row(code)).to_have_class("selected")
        expect(self.get_row(code)).to_have_attribute("data-decision", "accepted")

    def download_records(self, answer=None):
        """Return the records of all downloaded files. `answer` labels a button of the dialog."""
        downloads, deadline = [], time.monotonic() + 30
        self.page.on("download", record_download := lambda download: downloads.append(download))
        self.page.evaluate(_COUNT_OBJECT_URLS)
        self["#download"].click()
        if answer == IF_ASKED:
            answer = self["dialog[open]"].count() and self["#omit-undecided"].text_content()
        if answer:
            self["dialog[open]"].get_by_role("button", name=answer).click()
        while not (file_count := self.page.evaluate("fileCount")) or len(downloads) < file_count:
            assert time.monotonic() < deadline, "no download started"
            self.page.wait_for_timeout(10)
        self.page.remove_listener("download", record_download)
        self.files = {each.suggested_filename: each.path().read_bytes() for each in downloads}
        return [json.loads(line) for data in self.files.values() for line in data.splitlines()]

    def warns_on_unload(self):
        return self.page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    def select_words(self, words):
        """Select the first occurrence of `words` in the note, with the mouse."""
        box = self["#text p"].first.evaluate(
            GET_WORDS_BOX,
            words,
        )
        middle, mouse = box["top"] + box["height"] / 2, self.page.mouse
        mouse.move(box["left"] + 1, middle)
        mouse.down()
        mouse.move(box["right"] - 1, middle)
        mouse.up()
