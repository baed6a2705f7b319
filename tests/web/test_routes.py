import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from tests.support.models import NAMES
from tests.support.servers import wait_until
from tests.web.pages import KEY

from icdserve.model.model import Model
from icdserve.wire_errors import OverloadedError
from icdserve_gateway import web
from icdserve_gateway.http.request_schemas import MAX_QUERY_CHARACTERS
from icdserve_gateway.web.executor import MAX_PENDING_REQUESTS
from icdserve_gateway.web.search import CodeIndex, SearchHandler

SEARCH = "/v1/codes/search"
AUTHORIZATION = {"authorization": f"Bearer {KEY}"}
STATIC = Path(web.__file__).with_name("static")


@pytest.fixture(scope="module")
def http(gateway):
    with httpx.Client(base_url=gateway.http, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def index(english_model):
    return CodeIndex(Model.load(english_model))


def search(http, **body):
    return http.post(SEARCH, json=body, headers=AUTHORIZATION)


def test_the_page_needs_no_key_and_forbids_anything_not_its_own(http):
    reply = http.get("/")
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    policy = dict(
        each.split(" ", 1) for each in reply.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}


def test_the_page_names_every_file_so_that_all_load_at_once(http):
    named = set(re.findall(r'"static/([^"]+)"', http.get("/").text))
    assert named == {path.name for path in STATIC.iterdir()} - {"index.html"}
    for name in named:
        assert http.get(f"/static/{name}").content == (STATIC / name).read_bytes()


def test_files_are_zipped_on_request_and_not_sent_twice(http):
    zipped = http.get("/static/app.js")
    plain = http.get("/static/app.js", headers={"accept-encoding": "identity"})
    assert zipped.num_bytes_downloaded < plain.num_bytes_downloaded == len(zipped.content)
    seen = {"if-none-match": zipped.headers["etag"]}
    assert http.get("/static/app.js", headers=seen).status_code == 304
    assert http.get("/static/api.js", headers=seen).status_code == 200


@pytest.mark.parametrize("name", ["missing.js", "static_files.py", "..%2Fstatic_files.py"])
def test_no_other_file_is_served(http, name):
    assert http.get(f"/static/{name}").status_code == 404


@pytest.mark.parametrize(
    ("model", "query", "first"),
    [
        ("", "i10", ["I10"]),
        ("", " m2556", ["M25.561", "M25.562"]),
        ("", "Ｅ１１．９", ["E11.9"]),
        ("", "kne lef", ["M25.562"]),
        ("", "HTN", ["I10"]),
        ("", "kidney stones", ["N20.0"]),
        ("", "kidney sto", ["N20.0"]),
        ("", "pnuemonia", ["J18.9"]),
        ("small_zh", "糖尿", ["E11.900"]),
        ("small_zh", "风湿关节", ["M06.900"]),
        ("small_zh", "i10.X", ["I10.x00"]),
    ],
)
def test_search_by_code_name_or_synonym(http, model, query, first):
    found = search(http, query=query, model=model).json()["codes"]
    names = NAMES["zh" if model else "en"]
    assert found[: len(first)] == [{"code": code, "name": names[code]} for code in first]


@pytest.mark.parametrize("query", ["zebra", "nee", ".*", "(", "-"])
def test_search_finds_nothing_inside_words_or_for_punctuation(index, query):
    assert index.search(query) == []


@given(st.text(min_size=1, max_size=MAX_QUERY_CHARACTERS).filter(str.strip))
def test_any_query_gives_distinct_codes_of_the_model(index, query):
    found = [hit.code for hit in index.search(query)]
    assert len(set(found)) == len(found)
    assert set(found) <= NAMES["en"].keys()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "empty"),
        ({"query": " "}, 400, "empty"),
        ({"query": 10}, 400, "string"),
        ({"q": "gout"}, 400, "only these fields"),
        ({"query": "a" * (MAX_QUERY_CHARACTERS + 1)}, 413, "limit"),
        ({"query": "gout", "model": "absent"}, 404, "small_en"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(http, body, status, cause):
    reply = search(http, **body)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


def test_search_needs_a_key_and_its_words_are_not_logged(http, gateway):
    assert http.post(SEARCH, json={"query": "gout"}).status_code == 401
    request = search(http, query="quokka bite").headers["x-request-id"]
    wait_until(lambda: request in gateway.log)
    assert "quokka" not in gateway.log + gateway.fetch_metrics_text()


def test_searches_past_the_limit_are_shed_and_later_ones_served(english_model, monkeypatch):
    release, searches = threading.Event(), SearchHandler()
    monkeypatch.setattr(CodeIndex, "search", lambda *_: release.wait() and [])
    lane = SimpleNamespace(reject_request=OverloadedError)
    served = SimpleNamespace(current=SimpleNamespace(model=Model.load(english_model)))
    service = SimpleNamespace(
        registry=SimpleNamespace(get_model=lambda _: served),
        scheduler=SimpleNamespace(interactive=lane),
        uploading_bytes=0,
    )

    async def receive():
        return {"type": "http.request", "body": b'{"query": "gout"}'}

    def ask():
        request = Request({"type": "http", "headers": []}, receive)
        return asyncio.create_task(
            searches.handle_request(request, SimpleNamespace(service=service))
        )

    async def crowd():
        waiting = [ask() for _ in range(MAX_PENDING_REQUESTS)]
        try:
            with pytest.raises(OverloadedError):
                await asyncio.wait_for(ask(), 30)
        finally:
            release.set()
        return [*await asyncio.gather(*waiting), await ask()]

    # On a thread, since Playwright may have a loop running on this one.
    with ThreadPoolExecutor() as threads:
        replies = threads.submit(asyncio.run, crowd()).result()
    assert {reply.status_code for reply in replies} == {200}


def test_annotations_give_scopes_with_their_cues_and_the_mentions_of_given_codes(http):
    texts = ["Gout. 😀 Denies fever.", "...", "Asthma was ruled out. Gout."]
    body = {"sections": [{"text": text} for text in texts], "codes": ["M10.9"]}
    reply = http.post("/page/annotations", json=body, headers=AUTHORIZATION).json()

    def slice_text(span):
        return texts[span["section"]][span["start"] : span["end"]]

    scopes = [(slice_text(s), s["status"], slice_text(s["cue"])) for s in reply["scopes"]]
    assert scopes[0] == ("fever", "negated", "Denies")
    assert scopes[1][0].startswith("Asthma") and scopes[1][2].endswith("ruled out")
    assert sorted((s["section"], slice_text(s)) for s in reply["mentions"]) == [
        (0, "Gout"),
        (2, "Gout"),
    ]


def test_a_note_without_tokens_has_no_annotations(http):
    body = {"text": "...", "codes": ["M10.9"]}
    reply = http.post("/page/annotations", json=body, headers=AUTHORIZATION)
    assert reply.json() == {"scopes": [], "mentions": []}


def test_an_upload_needs_a_key_and_its_name_is_not_logged(http, gateway):
    headers = {"x-file-options": '{"name": "wombat.txt"}'}
    for path in ("/page/documents", "/page/annotations"):
        assert http.post(path, content=b"Gout.", headers=headers).status_code == 401
    reply = http.post("/page/documents", content=b"Gout.", headers=headers | AUTHORIZATION)
    assert reply.json()["documents"][0]["id"] == "wombat"
    wait_until(lambda: reply.headers["x-request-id"] in gateway.log)
    assert "wombat" not in gateway.log


@pytest.mark.parametrize("options", ["%FF", '{"name": 1}', '{"encoding": "no-such-codec"}'])
def test_invalid_upload_options_are_rejected(http, options):
    headers = {"x-file-options": options} | AUTHORIZATION
    assert http.post("/page/documents", content=b"Gout.", headers=headers).status_code == 400
