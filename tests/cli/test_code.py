import csv
import gzip
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from fhir.resources.R4B.bundle import Bundle
from tests.support.servers import wait_until
from typer.testing import CliRunner

from icdserve import Coder
from icdserve.backfill import output
from icdserve.errors import InputError
from icdserve_cli.main import app

TEXTS = ["Gout and asthma 😀.", "Pneumonia.", "Feels well."]


def write_notes(path, count, start=0):
    lines = [json.dumps({"id": f"{n:03}", "text": TEXTS[n % 3]}) for n in range(start, count)]
    with path.open("a") as file:
        file.write("".join(f"{line}\n" for line in lines))
    return path


def read_ids(path):
    return [json.loads(line)["id"] for line in path.read_text().splitlines()]


@pytest.fixture
def code(english_model):
    def code(*arguments, **options):
        arguments = ["code", *map(str, arguments), "--model", str(english_model), "--workers=1"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)

    return code


@pytest.fixture
def notes(tmp_path):
    return write_notes(tmp_path / "notes.jsonl", 100)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "codes.jsonl"


def test_text_file_gives_the_same_result_as_the_coder(code, english_model, tmp_path):
    (note := tmp_path / "visit.txt").write_text(TEXTS[0])
    expected = Coder.load(english_model).code(TEXTS[0], "visit", top=3, setting="inpatient")
    result = code(note, "--format", "jsonl", "--top", 3, "--setting", "inpatient")
    assert (json.loads(result.stdout), result.exit_code) == (expected.to_dict(), 0)


def test_standard_input_as_a_table(code):
    table = code("-", input="Gout in the left foot.").stdout
    assert "M10.9" in table
    assert "Gout, unspecified" in table


def test_a_failed_note_keeps_its_position_and_sets_the_exit_status(code):
    lines = '{"id": "a", "text": " "}\n{broken\n{"id": "c", "text": "Gout"}\n'
    result = code("-", "--format", "jsonl", input=lines)
    results = [json.loads(line) for line in result.stdout.splitlines()]
    assert [("error" in each) for each in results] == [True, True, False]
    assert result.exit_code == 3
    assert "Notes: 3. Failed: 2." in result.stderr


def test_offsets_count_the_extracted_text(code):
    page = "<html><p>😀 <s>Asthma</s></p><p>Has <b>gout</b>.</p></html>"
    result = json.loads(code("-", "--format", "jsonl", input=page).stdout)
    assert [each["code"] for each in result["codes"]] == ["M10.9"]
    evidence = result["codes"][0]["evidence"]
    assert all(result["text"][each["start"] : each["end"]] == each["text"] for each in evidence)


def test_a_csv_file_opens_in_excel(code, notes, tmp_path):
    code(notes, "--out", path := tmp_path / "codes.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert {row["id"] for row in csv.DictReader(file)} == {f"{n:03}" for n in range(100)}


def test_shards_partition_the_notes_even_when_writing_into_the_input_directory(code, notes):
    parts = [notes.with_name(f"a-part-{number}.jsonl") for number in range(3)]
    for number, part in enumerate(parts):
        code(notes.parent, "--shard", f"{number}/3", "--out", part)
    assert sorted(id for part in parts for id in read_ids(part)) == read_ids(notes)
    with pytest.raises(InputError, match="from 0 to N-1"):
        code(notes, "--shard", "3/3")


@pytest.mark.parametrize("format", ["jsonl", "csv", "fhir"])
def test_failure_at_any_fsync_is_resumed(code, notes, tmp_path, monkeypatch, format):
    code(notes, "--format", format, "--out", expected := tmp_path / "whole")
    monkeypatch.setattr(output, "_CHECKPOINT_SECONDS", 0)
    for stop_at in range(10):
        syncs = iter(range(stop_at))
        with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
            patch.setattr(os, "fsync", lambda _, syncs=syncs: _fail_when_exhausted(syncs))
            code(notes, "--format", format, "--out", path := tmp_path / f"stopped-{stop_at}")
        code(notes, "--format", format, "--out", path)
        assert path.read_bytes() == expected.read_bytes()


def _fail_when_exhausted(syncs):
    if next(syncs, None) is None:
        raise OSError("disk full")


def test_a_killed_run_leaves_no_worker_and_resumes(code, english_model, tmp_path, out):
    notes = write_notes(tmp_path / "notes.jsonl", 600)
    start = "from icdserve_cli.main import main; main()"
    options = ["--model", english_model, "--out", out, "--workers", "2"]
    command = [sys.executable, "-c", start, "code", "-", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as run:
        # The input stays open, so the run cannot finish; it must write as it reads.
        run.stdin.write(b"".join(notes.read_bytes().splitlines(keepends=True)[:500]))
        run.stdin.flush()
        wait_until(lambda: out.exists() and out.read_bytes().count(b"\n") > 100)
        workers = psutil.Process(run.pid).children()
        with pytest.raises(InputError, match="Another run"):
            code(notes, "--out", out)
        run.send_signal(signal.SIGKILL)
    assert len(workers) >= 2
    wait_until(lambda: not any(map(_is_alive, workers)))
    with out.open("a") as file:
        file.write('{"id": "torn')
    assert "in an earlier run" in code(notes, "--out", out).stderr
    assert out.read_text() == code(notes, "--format", "jsonl").stdout


@pytest.mark.parametrize("interrupts", [1, 2])
def test_ctrl_c_ends_a_run_with_busy_workers(english_model, tmp_path, out, interrupts):
    long = json.dumps({"text": "Gout and asthma. " * 50_000})
    (notes := tmp_path / "notes.jsonl").write_text(f"{long}\n" * 60)
    options = ["--model", english_model, "--out", out, "--workers", "2"]
    command = [sys.executable, "-m", "icdserve_cli", "code", notes, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: len(psutil.Process(run.pid).children()) >= 3)
            wait_until(lambda: out.read_bytes().count(b"\n") > 4)
            workers = psutil.Process(run.pid).children()
            for _ in range(interrupts):
                run.send_signal(signal.SIGINT)
                time.sleep(0.05)
            assert "Interrupted" in run.communicate(timeout=40)[1]
        finally:
            run.kill()
    assert run.returncode in (130, -signal.SIGINT)
    wait_until(lambda: not any(map(_is_alive, workers)))


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_finished_run_codes_only_the_notes_added_since(code, notes, out):
    code(notes, "--format", "fhir", "--out", out)
    write_notes(notes, 110, start=100)
    assert (
        "Notes: 110, 100 of them in an earlier" in code(notes, "--format=fhir", "--out", out).stderr
    )
    assert out.read_text() == code(notes, "--format", "fhir").stdout
    assert len(Bundle.model_validate_json(out.read_text()).entry) == 111


def test_an_input_or_an_unrelated_file_is_never_overwritten(code, notes, out):
    (link := notes.with_name("link.jsonl")).symlink_to(notes)
    before = notes.read_bytes()
    for target, source in ((notes, notes), (link, notes), (notes, notes.parent)):
        with pytest.raises(InputError, match=r"is an input|not the output"):
            code(source, "--out", target, "--restart")
    assert notes.read_bytes() == before
    code(notes, "--out", out)
    for edited in (out.read_text() + "my remark", "my own file"):
        out.write_text(edited)
        with pytest.raises(InputError, match="has changed"):
            code(notes, "--out", out, "--restart")
        assert out.read_text() == edited


def test_another_job_replaces_an_output_only_with_restart(code, notes, out, tmp_path):
    code(notes, "--out", out)
    others = write_notes(tmp_path / "others.jsonl", 105, start=1)
    with pytest.raises(InputError, match="another --setting"):
        code(notes, "--out", out, "--setting", "inpatient")
    with pytest.raises(InputError, match="other notes"):
        code(others, "--out", out)
    assert read_ids(out) == read_ids(notes)
    code(others, "--out", out, "--restart")
    assert read_ids(out) == read_ids(others)


def test_output_without_coded_notes_is_replaced(code, tmp_path, out):
    (table := tmp_path / "notes.csv").write_text("id,words\n007,Gout\n")
    assert "--text-column" in code(table, "--out", out).stderr
    assert code(table, "--out", out, "--text-column", "words").exit_code == 0
    assert read_ids(out) == ["007"]


def test_input_without_notes_is_an_error(code, tmp_path):
    with pytest.raises(InputError, match="holds no note"):
        code(tmp_path)
    with pytest.raises(InputError, match="no file or directory"):
        code(tmp_path / "missing.txt")


def test_invalid_byte_fails_one_note_and_the_repaired_input_resumes(code, notes, out):
    valid = notes.read_bytes()
    notes.write_bytes(valid.replace(b'"070", "text": "', b'"070", "text": "\xff'))
    result = code(notes, "--out", out)
    assert result.exit_code == 3
    assert "line 71 is not utf-8" in result.stderr
    assert "Notes: 100. Failed: 1." in result.stderr
    # An input that lacks the last note is not a repair.
    notes.write_bytes(b"".join(valid.splitlines(keepends=True)[:90]))
    with pytest.raises(InputError, match="other notes"):
        code(notes, "--out", out)
    notes.write_bytes(valid)
    result = code(notes, "--out", out)
    assert (result.exit_code, "64 of them in an earlier run" in result.stderr) == (0, True)
    assert out.read_text() == code(notes, "--format", "jsonl").stdout


def write_truncated(notes):
    data = gzip.compress(notes.read_bytes(), compresslevel=0)
    (path := notes.with_name("notes.jsonl.gz")).write_bytes(data[: len(data) // 2])
    return path


def test_every_shard_of_a_truncated_file_fails_and_resumes_after_a_repair(code, notes, tmp_path):
    source = write_truncated(write_notes(notes, 600, start=100))
    outputs = {f"{number}/3": tmp_path / f"part-{number}.jsonl" for number in range(3)}
    for shard, path in outputs.items():
        result = code(source, "--shard", shard, "--out", path)
        assert (result.exit_code, "rest of the file" in result.stderr) == (3, True)
    source.write_bytes(gzip.compress(notes.read_bytes()))
    for shard, path in outputs.items():
        assert code(source, "--shard", shard, "--out", path).exit_code == 0
    assert sorted(id for path in outputs.values() for id in read_ids(path)) == read_ids(notes)


@pytest.mark.parametrize("content", [None, b"key,words\n1,Gout", b"id,text\n1, "])
def test_restart_with_unreadable_input_keeps_the_results(code, notes, out, content):
    code(write_notes(notes, 600, start=100), "--out", out)
    expected = out.read_bytes()
    source = notes.with_name("other.csv") if content else write_truncated(notes)
    if content:
        source.write_bytes(content)
    with pytest.raises(InputError, match="keeps its earlier results"):
        code(source, "--out", out, "--restart")
    assert out.read_bytes() == expected
    assert "600 of them in an earlier run" in code(notes, "--out", out).stderr
    assert code(notes, "--out", out, "--restart").exit_code == 0
    assert not list(out.parent.glob(".*previous*"))


@pytest.mark.parametrize("exists", [False, True])
def test_output_is_not_accessible_to_others(code, notes, out, exists):
    previous_umask = os.umask(0o022)
    try:
        if exists:
            out.touch()
        code(notes, "--out", out)
    finally:
        os.umask(previous_umask)
    assert out.stat().st_mode & 0o777 == 0o640


def test_text_in_an_id_column_is_not_logged(code, out):
    result = code("-", "--out", out, input="id,text\nfirst,Gout\nsecret,\n")
    assert "row 3: The note is empty" in result.stderr
    assert "secret" not in result.stderr


@pytest.mark.parametrize("format", ["table", "jsonl", "csv", "fhir"])
def test_unread_input_is_flagged_in_every_format(code, format):
    note = {"text": "Feels well.", "remarks": "She was seen for a cough that began last week"}
    result = code("-", "--format", format, input=json.dumps(note))
    assert "The text in 'remarks' was not read" in result.stdout
    assert "Notes with parts that were not read: 1." in result.stderr


def test_checkpoint_of_format_1_is_resumed(code, notes, out):
    code(notes, "--out", out)
    fields = json.loads((path := out.with_name(".codes.jsonl.progress")).read_text())
    keys = ("job", "tally", "notes_digest", "size", "output_digest", "ending")
    path.write_text(json.dumps({key: fields[key] for key in keys}))
    assert "100 of them in an earlier run" in code(notes, "--out", out).stderr
