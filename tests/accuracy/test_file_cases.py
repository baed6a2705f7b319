"""Files that were once misread give their expected codes, from the command and over HTTP."""

import csv
import json

import pytest
from tests.support.servers import Gateway
from typer.testing import CliRunner

from icdserve_cli.main import app

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".md": "text/markdown",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@pytest.fixture(scope="module")
def cases(shared_data):
    directory = shared_data.parent / "cases"
    with (directory / "files.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows
    return {directory / "files" / row["file"]: row for row in rows}


def find_mistakes(case, results):
    """Return the expected code prefixes that `results` lack, and the forbidden ones they have."""
    assert results
    codes = [code["code"] for result in results for code in result.get("codes", ())]

    def is_coded(prefix):
        return any(code.startswith(prefix) for code in codes)

    missing = [prefix for prefix in case["expected"].split() if not is_coded(prefix)]
    return missing + list(filter(is_coded, case["forbidden"].split()))


def test_command_gives_the_expected_codes(cases):
    mistakes = {}
    for path, case in cases.items():
        output = CliRunner().invoke(app, ["code", str(path), "--format", "jsonl"]).stdout
        if found := find_mistakes(case, list(map(json.loads, output.splitlines()))):
            mistakes[path.name] = found
    assert mistakes == {}


def test_document_route_gives_the_expected_codes(cases):
    mistakes = {}
    with Gateway() as gateway:
        for path, case in cases.items():
            headers = {"content-type": MEDIA_TYPES.get(path.suffix, "text/plain")}
            reply = gateway.post("/v1/code/documents", content=path.read_bytes(), headers=headers)
            if found := find_mistakes(case, reply.json()["results"]):
                mistakes[path.name] = found
    assert mistakes == {}
