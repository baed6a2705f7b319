import gzip
import json
import os
import sys

import pytest
from tests.support.documents import get_text

from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.sources import STDIN, InputSources
from icdserve.note import Section


def test_published_samples_are_read(shared_data):
    directory = shared_data / "ehr"
    documents = {
        each.id: each for each in InputSources([directory], ReaderOptions()).read_documents()
    }
    assert get_text(documents["discharge-summary"]).startswith("No activity restriction")
    assert "never fetched" in documents["ccd123"].error
    assert len(documents["episode-summary"].sections) > 5
    assert get_text(documents["2RWRVAJ627408"]).startswith("Toilet cylinder")
    discharge = documents["ccda/Discharge_Summary"]
    assert discharge.sections[0] == Section("Appendicitis", "ADMISSION DIAGNOSIS")
    for line in (directory / "bulk/DocumentReference.ndjson").read_text().splitlines():
        assert "Chief Complaint" in get_text(documents[json.loads(line)["id"]])


def test_linked_directory_is_read_once(tmp_path):
    for name in ("notes", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("Gout")
    (tmp_path / "notes" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "cycle").symlink_to(tmp_path / "notes")
    documents = InputSources([tmp_path / "notes"], ReaderOptions()).read_documents()
    assert [document.id for document in documents] == ["a", "link/a"]


@pytest.mark.parametrize("source", ["a.ndjson", "a.ndjson.gz", "pipe"])
def test_replacement_later_in_a_stream_withdraws_the_original(tmp_path, monkeypatch, source):
    old = {"resourceType": "DocumentReference", "id": "old"}
    old["content"] = [{"attachment": {"data": "R291dA=="}}]
    relation = {"code": "replaces", "target": {"reference": "DocumentReference/old"}}
    content = (
        f"{json.dumps(old)}\n{json.dumps(old | {'id': 'new', 'relatesTo': [relation]})}".encode()
    )
    (tmp_path / source).write_bytes(gzip.compress(content) if source.endswith(".gz") else content)
    read_end, write_end = os.pipe()
    os.write(write_end, content)
    os.close(write_end)
    with os.fdopen(read_end) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        inputs = InputSources([STDIN if source == "pipe" else tmp_path / source], ReaderOptions())
        documents = list(inputs.read_documents())
    assert [(each.id, bool(each.error)) for each in documents] == [("old", True), ("new", False)]
