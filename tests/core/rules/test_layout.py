"""A whole note keeps its codes when only its layout changes."""

import csv
import random
import textwrap

import pytest
from tests.accuracy.score import load_english_coder

MIN_UNCHANGED_FRACTION = 0.95


def wrap_lines(text, generator):
    width = generator.randint(40, 100)
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )


LAYOUTS = {
    "wrapped": wrap_lines,
    "capitals": lambda text, _: text.upper(),
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "double-spaced lines": lambda text, _: text.replace("\n", "\n\n"),
    "double-spaced words": lambda text, _: text.replace(" ", "  "),
    "all but double spacing": lambda text, generator: (
        wrap_lines(text, generator).upper().replace("\n", "\r\n")
    ),
    "wrapped and double-spaced": lambda text, generator: wrap_lines(text, generator).replace(
        "\n", "\n\n"
    ),
}


def get_codes(text):
    return {code.code for code in load_english_coder().code(text).codes}


@pytest.fixture(scope="module")
def coded_notes(shared_data):
    notes = []
    for name in ("train", "valid"):
        with (shared_data / "aci-bench" / f"{name}.csv").open(encoding="utf-8") as file:
            notes += [row["note"] for row in csv.DictReader(file)]
    return [(note, get_codes(note)) for note in notes]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_the_codes(coded_notes, layout):
    generator = random.Random(0)
    changes = [get_codes(LAYOUTS[layout](note, generator)) ^ codes for note, codes in coded_notes]
    assert changes.count(set()) >= MIN_UNCHANGED_FRACTION * len(changes), [*filter(None, changes)]
