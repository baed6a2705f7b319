import io
import json
import zipfile
from base64 import b64encode

import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from tests.support.binary_documents import build_pdf, build_word

from icdserve.formats.binary import WORD_TYPE
from icdserve.formats.readers.dispatch import ReaderOptions, read_stream

TEXT = "Assessment:\nGout.\nNo fever."
FILES = {"pdf": build_pdf(TEXT), "docx": build_word(TEXT)}
MEDIA_TYPES = {"pdf": "application/pdf", "docx": WORD_TYPE}


def read_document(data, name):
    [document] = read_stream(io.BytesIO(data), name, ReaderOptions())
    return document


def wrap_file(data, format, container):
    encoded = b64encode(data).decode()
    if container == "json":
        attachment = {"contentType": MEDIA_TYPES[format], "data": encoded}
        resource = {"resourceType": "DocumentReference", "content": [{"attachment": attachment}]}
        return json.dumps(resource).encode(), "note.json"
    if container == "hl7":
        message = f"MSH|^~\\&|||||||MDM^T02|1\rOBX|1|ED|||^application^{format}^Base64^{encoded}"
        return message.encode(), "note.hl7"
    return data, f"note.{format}"


@pytest.mark.parametrize("container", ["file", "json", "hl7"])
@pytest.mark.parametrize("format", FILES)
def test_a_file_is_read_alone_or_attached(format, container):
    document = read_document(*wrap_file(FILES[format], format, container))
    assert (document.error, document.warnings, document.extracted) == ("", [], True)
    assert [each.text.strip() for each in document.sections] == [TEXT]


@pytest.mark.parametrize("container", ["file", "json", "hl7"])
def test_a_scan_is_reported(container):
    assert "is a scan" in read_document(*wrap_file(build_pdf(None), "pdf", container)).error
    document = read_document(*wrap_file(build_pdf(TEXT, None), "pdf", container))
    assert document.warnings == ["Scanned pages of the PDF were not read: 2."]
    assert "Gout" in document.sections[0].text


def test_word_text_is_read_with_its_changes_accepted():
    def edit(document):
        paragraph = document.add_paragraph("Has ")
        paragraph.add_run("asthma").font.strike = True
        document.styles.add_style("Retracted", WD_STYLE_TYPE.CHARACTER).font.strike = True
        paragraph.add_run("anemia", "Retracted")
        for tag, inner, text in (("del", "delText", "angina"), ("ins", "t", "gout")):
            run = f"<w:r><w:{inner}>{text}</w:{inner}></w:r>"
            paragraph._p.append(parse_xml(f"<w:{tag} {nsdecls('w')}>{run}</w:{tag}>"))
        cells = document.add_table(1, 2).rows[0].cells
        cells[0].text, cells[1].text = "Migraine", "since 2020"

    text = read_document(build_word(edit=edit), "note.docx").sections[0].text
    assert text.strip().splitlines() == ["Has gout", "Migraine | since 2020"]


def test_unreadable_files_give_their_cause():
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * 17 * 2**20)
    for data, name, expected in (
        (build_pdf(TEXT, password="secret"), "a.pdf", "needs a password"),
        (build_pdf("x" * 9 * 2**20), "a.pdf", "expand to over 8 MiB"),
        (b"Gout.", "a.pdf", "damaged"),
        (b"\xd0\xcf\x11\xe0", "a.docx", "old .doc format"),
        (build_word(), "a.docx", "no text"),
        (bomb.getvalue(), "a.docx", "16 MiB"),
    ):
        assert expected in read_document(data, name).error


@given(st.sampled_from(list(FILES)), st.floats(0, 1), st.binary(max_size=8))
def test_a_damaged_file_gives_text_or_an_error(format, fraction, patch):
    data, offset = FILES[format], int(fraction * len(FILES[format]))
    document = read_document(data[:offset] + patch + data[offset + 4 :], f"note.{format}")
    assert bool(document.error) != bool(document.sections)
    assert "Gout" not in document.error
