"""Read CHIP-CDN: Chinese diagnosis lines, each mapped to names of the Beijing ICD-10 table."""

import json
from pathlib import Path

from icdserve.code_set import ICD10, CodeSet, Entry
from icdserve.note import Note
from icdserve.tables import read_codes
from icdserve_training.corpora.corpus import Corpus, Example

SOURCES = (
    "CHIP-CDN, labelled by the CHIP 2020 and CBLUE organisers; CC BY-NC-SA 4.0, so this model "
    "is not for commercial use."
)
DEV_LINE_COUNT = 1000
LINES_FILE = "CHIP-CDN_train.json"
TABLE_FILE = "国际疾病分类 ICD-10北京临床版v601.xlsx"


def read_chip(data: Path) -> Corpus:
    """Return the corpus under `data`.

    It is scored by name, so each name gets one code: its first in the table, or else the name
    itself.
    """
    directory = data / "chip-cdn"
    table = read_codes(directory / TABLE_FILE)
    code_by_name: dict[str, str] = {}
    for entry in table.entries:
        code_by_name.setdefault(normalize_name(entry.name), entry.code)
    lines = json.loads((directory / LINES_FILE).read_bytes())
    labels = [
        [normalize_name(name) for name in line["normalized_result"].split("##")] for line in lines
    ]
    for names in labels[:-DEV_LINE_COUNT]:
        code_by_name.update({name: name for name in names if name and name not in code_by_name})
    examples = [
        Example(
            Note.of(line["text"], str(number)),
            tuple(dict.fromkeys(code_by_name.get(name, name) for name in names if name)),
        )
        for number, (line, names) in enumerate(zip(lines, labels, strict=True), 1)
    ]
    codes = CodeSet(
        [Entry(code, name) for name, code in code_by_name.items()], ICD10, "Beijing v601"
    )
    return Corpus(
        "zh", codes, examples[:-DEV_LINE_COUNT], examples[-DEV_LINE_COUNT:], sources=SOURCES
    )


def normalize_name(name: str) -> str:
    """Strip whitespace and quotation marks from `name`."""
    return name.strip().strip('"')
