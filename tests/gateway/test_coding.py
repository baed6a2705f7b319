"""Test that every interface returns the same results as `Coder`."""

import asyncio
import gzip
import json
from datetime import date

import grpc
import httpx
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from hypothesis import given
from hypothesis import strategies as st
from tests.support.models import write_model
from tests.support.servers import Gateway, assert_same_result

from icdserve import AsyncClient, Coder, Note, Options
from icdserve.building.builtin import get_builtin_model_directory
from icdserve.errors import InputError
from icdserve.wire_errors import UnknownModelError

NOTES = [
    Note.of("Gout and hypertension. No pneumonia.", "short"),
    Note.of({"History": "Asthma 😀.\r\n", "Discharge diagnosis": "Heart failure"}, "sections"),
    Note.of(" \n", "empty"),
    Note.of("The ward was quiet overnight. " * 40 + "Fever.", "medium"),
    Note.of("The ward was quiet overnight. " * 700 + "Acute appendicitis.", "long"),
]


def test_one_note(client, coder):
    options = {"setting": "inpatient", "top": 5, "service_date": date(2026, 3, 1)}
    result = client.code("Gout and hypertension.", "n1", **options)
    assert {"M10.9", "I10"} <= {code.code for code in result.codes}
    assert {"queue", "segment", "match", "backbone", "merge"} <= set(result.timings)
    assert_same_result(result, coder.code("Gout and hypertension.", "n1", **options))


@pytest.mark.parametrize("method", ["code_batch", "code_stream"])
def test_many_notes_keep_their_order(client, coder, method):
    notes = NOTES + NOTES[:4] * 70
    served = list(getattr(client, method)(notes, Options(top=4)))
    assert served[2].error.startswith("The note is empty")
    for pair in zip(served, coder.code_batch(notes, Options(top=4)), strict=True):
        assert_same_result(*pair)


def test_the_async_client(on_triton, coder):
    async def generate_notes():
        for note in NOTES:
            yield note

    async def calls():
        async with AsyncClient(on_triton.grpc) as client:
            assert [info.language for info in await client.models()] == ["en", "zh"]
            streamed = [result async for result in client.code_stream(generate_notes())]
            return [await client.code(NOTES[0]), *await client.code_batch(NOTES), *streamed]

    expected = coder.code_batch([NOTES[0], *NOTES, *NOTES])
    for pair in zip(asyncio.run(calls()), expected, strict=True):
        assert_same_result(*pair)


def test_a_stream_raises_what_its_source_raised_after_the_notes_before(in_process):
    def notes():
        yield "Gout."
        raise OSError("disk failure")

    with in_process.client() as client:
        results = client.code_stream(notes())
        assert next(results).codes
        with pytest.raises(OSError, match="disk"):
            next(results)


def test_http(in_process, coder):
    expected = coder.code(NOTES[1], setting="inpatient").to_dict()
    listed = [{"name": part.name, "text": part.text} for part in NOTES[1].sections]
    for sections in (listed, {part["name"]: part["text"] for part in listed}):
        body = json.dumps({"id": "sections", "sections": sections, "setting": "Inpatient"})
        assert in_process.post(content=body).json() == expected
    compressed = gzip.compress(body.encode("utf-8-sig"))
    assert (
        in_process.post(content=compressed, headers={"content-encoding": "gzip"}).json() == expected
    )
    batch = {"notes": [{"id": 7, "text": "Gout."}, {"id": "x", "text": 5}, [], {"text": ""}]}
    results = in_process.post("/v1/code/batch", json=batch).json()["results"]
    assert results[0] == coder.code("Gout.", "7").to_dict()
    assert results[1] == {"id": "x", "error": "text must be a string."}
    assert [set(result) for result in results[2:]] == [{"id", "error"}] * 2


def test_evidence_offsets_survive_grpc_and_triton(on_triton):
    noise = st.lists(
        st.sampled_from(["😀", "病", "e\u0301", "\r\n", " ", "\0", "\ud800", "ﬁ"]), max_size=8
    )

    @given(noise, noise)
    def check(before, after):
        # Enough English follows for the note to be coded as English.
        text = f"{''.join(before)}. Gout. {''.join(after)}. " + "Fever and asthma. " * 10
        (gout,) = [code for code in client.code(text).codes if code.code == "M10.9"]
        assert gout.evidence[0].text == "Gout"
        assert all(text[each.start : each.end] == each.text for each in gout.evidence)

    with on_triton.client() as client:
        check()


def test_the_last_line_of_a_long_note_is_coded(client):
    text = "The ward was quiet overnight.\n" * 7000 + "Acute appendicitis."
    (found,) = [code for code in client.code(text).codes if code.code == "K35.80"]
    assert found.evidence[0].start >= 210_000


def test_the_language_selects_the_model_if_none_is_named(in_process):
    notes = ["Gout.", "患者有高血压。", "Die Patientin hat seit gestern kein Fieber mehr.", "肺炎"]
    with in_process.client() as client:
        for results in (client.code_batch(notes), list(client.code_stream(notes))):
            models = [result.model and result.model.name for result in results]
            assert models == ["small_en", "small_zh", None, "small_zh"]
            assert "seems to be in de" in results[2].error
    assert in_process.post(json={"text": notes[1]}).json()["codes"][0]["code"] == "I10.x00"
    assert in_process.post(json={"text": notes[2]}).status_code == 400


def test_the_request_chooses_the_model(on_triton, chinese_model):
    lines = ["1.2型糖尿病 2.高血压", "甲状腺结节，脂肪肝", "双肾结石伴肺炎"]
    with on_triton.client(model="small_zh") as client:
        served = client.code_batch(lines)
        with pytest.raises(InputError, match=r"language \(zh\)"):
            client.code("Gout and fever")
    assert all(result.codes for result in served)
    for pair in zip(served, Coder.load(chinese_model).code_batch(lines), strict=True):
        assert_same_result(*pair)
    assert on_triton.post(json={"text": lines[0], "model": "small_en"}).status_code == 400
    assert on_triton.post(json={"text": "Gout", "model": "other"}).status_code == 404
    with on_triton.client(model="other") as client:
        with pytest.raises(UnknownModelError, match="small_en, small_zh"):
            list(client.code_stream(["Gout"]))


def test_model_info_health_and_reflection(in_process, coder):
    with in_process.client() as client:
        english, _ = client.models()
    assert (english.model, english.code_count) == (coder.model.ref, len(coder.model.codes))
    listed = httpx.get(f"{in_process.http}/v1/models", trust_env=False).json()["models"]
    assert (listed[0]["model"]["name"], listed[0]["card"]) == ("small_en", coder.model.card)
    assert in_process.is_serving()
    with grpc.insecure_channel(in_process.grpc) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "icdserve.v1.CoderService" in database.get_services()
        assert database.FindFileContainingSymbol("icdserve.v1.CoderService").service


def test_a_model_without_a_backbone_needs_no_triton(tmp_path):
    write_model(tmp_path / "table", backbone=False)
    with Gateway("--model", tmp_path / "table", "--triton=local") as gateway:
        result = gateway.post(json={"text": "Gout."}).json()
    assert (result["codes"][0]["code"], result["model"]["backbone"]) == ("M10.9", False)


def test_real_notes_through_triton_match_those_in_process(shared_data, chinese_model):
    files = sorted((shared_data / "codiesp/dev/text_files_en").glob("*.txt"))
    english = [Note.of(file.read_text("utf-8"), file.stem) for file in files]
    rows = json.loads((shared_data / "chip-cdn/CHIP-CDN_train.json").read_text("utf-8"))
    chinese = [row["text"] for row in rows[:1000]]
    assert len(english) == 250
    models = {get_builtin_model_directory(): english, chinese_model: chinese}
    with Gateway(*(f"--model={directory}" for directory in models), "--triton=local") as gateway:
        for directory, notes in models.items():
            with gateway.client(model=directory.name) as client:
                served = client.code_batch(notes)
            assert sum(len(result.codes) for result in served) > 20
            assert gateway.get_metric("batch_windows_sum", model=directory.name) >= len(notes)
            for pair in zip(served, Coder.load(directory).code_batch(notes), strict=True):
                assert_same_result(*pair)
