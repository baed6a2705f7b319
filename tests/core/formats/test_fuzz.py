import html
import random
import re
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.documents import get_text, read_content

from icdserve.errors import InputError
from icdserve.formats.markup.html import extract_html_text
from icdserve.formats.markup.rtf import extract_rtf_text
from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.sources import InputSources

WORDS = st.lists(st.text("ab<&{\\é咳😀", min_size=1), min_size=1).map(" ".join)


@given(WORDS)
def test_html_and_rtf_round_trip_any_text(text):
    assert extract_html_text(f"<p>{html.escape(text)}</p>") == text
    units = memoryview(text.encode("utf-16-le")).cast("h")
    assert extract_rtf_text(r"{\rtf1 " + "".join(rf"\u{unit}?" for unit in units) + "}") == text


CDA_START = (
    '<ClinicalDocument xmlns="urn:hl7-org:v3"><component><structuredBody><component><section><text>'
)
CDA_END = "</text></section></component></structuredBody></component></ClinicalDocument>"
HL7_START = "MSH|^~\\&|||||||ORU^R01|1\r"
HTML_TAGS = "table tr td th thead caption p b s li ul select option textarea style svg div"
# For each format: the start, the pieces to combine, and the end.
GRAMMARS = {
    "a.html": (
        "",
        [
            *(f"<{slash}{tag}>" for tag in HTML_TAGS.split() for slash in ("", "/")),
            *("<td colspan=0>", "<td colspan=²>", "<td/>", "<input type=radio>", "<!--", "&#"),
            *("p,a>", "{display:none}", "Status", "Yes", "Resolved", *"<>\"'= /\0é9"),
        ],
        "",
    ),
    "a.rtf": (
        r"{\rtf1 ",
        [
            *(rf"\{word} " for word in ("cell", "row", "trowd", "trhdr", "intbl", "pard", "par")),
            *(r"{\field}", r"\field", r"\fftype2", r"\ffres-1", r"\ffl", r"\fldinst", r"\fonttbl"),
            *(r"\u", r"\bin", r"\uc", r"\ansicpg", r"\'e", r"\u-10240?", "{a}", *"{}\\'a9 -é"),
        ],
        "}",
    ),
    "a.xml": (
        CDA_START,
        [
            *("<tr/>", "<td/>", "<th>Yes</th>", '<td colspan="0">a</td>', "<table/>", "a", "&"),
            *("<table><tr><th>Side</th><th>No</th></tr><td>Left</td><td>X</td></table>",),
        ],
        CDA_END,
    ),
    "a.hl7": (
        HL7_START,
        [
            *(
                "\rOBX|1|ED|||",
                "\rOBX|1|TX|||",
                "\rMSH|",
                "\rNTE|||",
                "\rPID|||",
                "\rOBR|",
                "\rADD|",
            ),
            *("^text^html^Base64^", "^^^Hex^", "<br>", *"|||^~\\&XF=é\r "),
        ],
        "",
    ),
    "a.csv": ("id,line,text,status\n", ["1,1,", "2,", "~~", "</b>", *',,""\n\n\r;a1\0é'], ""),
    "a.jsonl": (
        "",
        ['\n{"text":"a"}\n', '{"text":', '{"id":1,"line":', '"a"', '"\\ud800"', *"{}[],1\n"],
        "",
    ),
}


@pytest.mark.parametrize("name", GRAMMARS)
def test_random_input_gives_notes_or_input_errors(name):
    start, pieces, end = GRAMMARS[name]
    generator = random.Random(0)
    note_count = 0
    for _ in range(1500):
        content = start + "".join(generator.choices(pieces, k=generator.randrange(30))) + end
        with suppress(InputError):
            for document in read_content(content, name):
                assert document.error or document.sections or name == "a.xml"
                "".join(
                    (document.id, document.error, *(s.text for s in document.sections))
                ).encode()
                note_count += not document.error
    assert note_count


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "".join(f"<b id={n}>" for n in range(1900)) + "<p>Gout" * 10_000),
        ("a.html", "<p " + " ".join(f"a{n}" for n in range(60_000)) + ">Gout"),
        ("a.html", "Gout" + "<a b='" * 30_000),
        ("a.md", "Gout" + " ~~a" * 100_000),
        ("a.csv", "id,text\n" + "1,Gout\n" * 60 + 'a","b\n' * 30_000),
    ],
    ids=["unclosed-tags", "attributes", "unclosed-quotes", "tildes", "stray-quotes"],
)
def test_input_that_is_quadratic_for_a_naive_parser_is_read_quickly(tmp_path, name, content):
    start = time.process_time()
    (tmp_path / name).write_text(content)
    first, *_ = InputSources([tmp_path / name], ReaderOptions()).read_documents()
    assert get_text(first).startswith("Gout")
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "</div>" * 5000 + "<div>" * 5000),
        ("a.html", "<b><!--</b>-->" * 5000),
        ("a.html", "<table><td>" * 50),
        ("a.html", "<br>" * 100_001),
        ("a.rtf", r"{\rtf1" + "{" * 5000),
        ("a.xml", CDA_START + "<content>" * 5000 + "</content>" * 5000 + CDA_END),
        ("a.xml", f'<a xmlns:b="{"c" * 1000}"/>'),
        ("a.hl7", HL7_START + "OBX|" + "~" * 1_000_001),
        ("a.jsonl", "[" + "{}," * 1_000_000 + "{}]"),
    ],
    ids=range(9),
)
def test_input_past_a_limit_is_rejected(name, content):
    (document,) = read_content(content, name)
    assert re.search(r"limit|has over|or more", document.error)
