import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.documents import get_text, read_content

from icdserve.formats.readers.replacements import withdraw_replaced
from icdserve.note import Section


def build_attachment(data, media_type="text/plain"):
    return {"contentType": media_type, "data": b64encode(data).decode()}


def build_note(*attachments, **fields):
    content = [{"attachment": each} for each in attachments]
    return {"resourceType": "DocumentReference", "id": "d1", "content": content, **fields}


def build_bundle(*entries):
    return {"resourceType": "Bundle", "entry": [{"fullUrl": u, "resource": r} for u, r in entries]}


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        ("Ménière".encode(), "text/plain"),
        ("Ménière".encode("latin-1"), 'Text/Plain; Charset="ISO-8859-1"'),
        ("Ménière".encode("utf-16"), "text/plain;charset=utf-16"),
        ("<meta charset=windows-1252><p>Ménière".encode("cp1252"), "text/html"),
        (rb"{\rtf1 M\'e9ni\'e8re}", "application/rtf"),
        (rb"{\rtf1 M\'e9ni\'e8re}", "text/plain"),
    ],
)
def test_attachment_is_decoded_in_its_declared_charset(data, media_type):
    (document,) = read_content(build_note(build_attachment(data, media_type)))
    assert (document.id, get_text(document), document.extracted) == ("d1", "Ménière", True)


def test_rendition_with_markup_is_preferred():
    (document,) = read_content(
        build_note(
            build_attachment(b"%PDF-", "application/pdf"),
            build_attachment(b"Gout asthma"),
            build_attachment(b"Gout <s>asthma</s>", "text/html"),
        )
    )
    assert get_text(document) == "Gout"


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (build_note({"url": "Binary/elsewhere"}), "only a URL, which is never fetched"),
        (build_note(build_attachment(b"%PDF-", "image/tiff")), "image/tiff"),
        (build_note({"data": "not base64!"}), "base64"),
        (build_note(build_attachment(b"\xe9")), "not UTF-8"),
        (build_note(build_attachment(b"a", "text/plain; charset=zlib")), "not known"),
        (build_note(build_attachment(b"Gout"), status="entered-in-error"), "entered-in-error"),
        (build_note(content=7), "no attachment"),
    ],
)
def test_unreadable_document_has_an_error(resource, message):
    (document,) = read_content(resource)
    assert document.id == "d1"
    assert message in document.error


def test_links_in_a_bundle_are_resolved():
    subject = {"reference": "urn:uuid:1", "display": "A Name"}
    context = {"encounter": [{"reference": "Encounter/e1"}]}
    (document,) = read_content(
        build_bundle(
            ("urn:uuid:1", {"resourceType": "Patient", "id": "p1"}),
            ("urn:uuid:2", build_note({"url": "Binary/b"}, subject=subject, context=context)),
            ("urn:uuid:3", {"resourceType": "Binary", "id": "b", **build_attachment(b"Gout")}),
        )
    )
    assert get_text(document) == "Gout"
    assert document.subject == {"reference": "Patient/p1"}
    assert document.encounter == {"reference": "Encounter/e1"}


KEYS = st.sampled_from(
    ["resourceType", "entry", "resource", "content", "attachment", "data", "id", "text", "sections"]
)


LEAVES = st.sampled_from([None, 1.5, True, "Bundle", "DocumentReference", "QQ", "\ud800"])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_arbitrary_json_gives_notes_or_errors(value):
    for document in read_content(json.dumps(value), "a.jsonl"):
        assert document.error or document.sections
        (document.id + "".join(section.text for section in document.sections)).encode()


def test_distinct_attachments_are_all_coded_and_unreadable_ones_are_reported():
    (document,) = read_content(
        build_note(
            build_attachment(b"Page one: gout"),
            build_attachment(b"Page one: gout"),
            build_attachment(b"%PDF-", "application/pdf"),
            build_attachment(b"<p>Addendum, sepsis", "text/html"),
        )
    )
    assert get_text(document) == "Page one: gout\nAddendum, sepsis"
    (warning,) = document.warnings
    assert warning.startswith("Attachment 3 was not read. The PDF is damaged")


def test_diagnostic_report_composition_and_unlinked_binary_are_notes():
    report = {"resourceType": "DiagnosticReport", "id": "r", "conclusion": "Emphysema"}
    report |= {"presentedForm": [{"url": "https://ehr.example/Binary/b1/_history/1"}]}
    report |= {"encounter": {"reference": "Encounter/e"}}
    section = {"code": {"coding": [{"code": "10157-6"}]}, "text": {"div": "<div>Stroke</div>"}}
    resources = [
        report,
        {"resourceType": "DiagnosticReport", "id": "panel", "result": []},
        {"resourceType": "Encounter", "id": "e", "class": {"code": "IMP"}},
        {"resourceType": "Binary", "id": "b1", **build_attachment(b"Large lungs")},
        {"resourceType": "Binary", "id": "b2", **build_attachment(b"Gout")},
        {"resourceType": "Composition", "id": "c", "section": [section]},
    ]
    first, binary, composition = read_content(build_bundle(*(("", each) for each in resources)))
    assert (get_text(first), first.setting) == ("Large lungs\nEmphysema", "inpatient")
    assert (binary.id, get_text(binary)) == ("b2", "Gout")
    assert composition.sections == (Section("Stroke", "Family history"),)


@pytest.mark.parametrize(("relation", "is_replaced"), [("replaces", True), ("appends", False)])
@pytest.mark.parametrize("target", ["urn:uuid:1", "https://ehr.example/DocumentReference/d1"])
def test_only_a_replaced_document_is_withdrawn(relation, is_replaced, target):
    old = build_note(build_attachment(b"HIV"), status="superseded")
    relations = [{"code": relation, "target": {"reference": target}}]
    new = build_note(build_attachment(b"Gout"), id="d2", relatesTo=relations)
    documents = read_content(build_bundle(("urn:uuid:2", new), ("urn:uuid:1", old)))
    assert [bool(each.error) for each in withdraw_replaced(documents)] == [False, is_replaced]


def test_social_security_number_is_not_a_subject():
    subject = {"identifier": {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "000000001"}}
    assert read_content(build_note(build_attachment(b"Gout"), subject=subject))[0].subject == {}
