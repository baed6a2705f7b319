import pytest
from tests.support.documents import get_text

from icdserve.formats.readers.cda import read_cda_document
from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.sources import InputSources
from icdserve.note import Section


def build_cda(body, prolog=""):
    return (
        f'{prolog}<ClinicalDocument xmlns="urn:hl7-org:v3"><recordTarget><patientRole>'
        '<id root="1.2.3" extension="007"/></patientRole></recordTarget>'
        f"<component>{body}</component></ClinicalDocument>"
    )


def build_section(inner):
    return f"<component><section>{inner}</section></component>"


def test_narrative_is_read_by_section():
    problems = build_section(
        "<title>Problems</title><text><list><item>Gout</item><item>"
        '<content revised="delete">Asthma</content>Acne</item></list></text>'
        '<entry><observation negationInd="true"><text>Flu</text></observation></entry>'
    )
    family = build_section(
        '<code displayName="Family history"/>'
        + build_section("<title>Father</title><text>Stroke</text>")
    )
    document = read_cda_document(
        build_cda(f"<structuredBody>{problems}{family}</structuredBody>"), "a"
    )
    assert document.sections == (
        Section("Gout\nAcne", "Problems"),
        Section("Father\nStroke", "Family history"),
    )
    assert document.subject["identifier"] == {"system": "urn:oid:1.2.3", "value": "007"}


def test_unstructured_body_is_read():
    body = (
        '<nonXMLBody><text mediaType="text/plain" representation="B64">R291dA==</text></nonXMLBody>'
    )
    assert read_cda_document(build_cda(body), "a").sections == (Section("Gout"),)


def test_xml_entities_are_never_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("Gout")
    body = f"<structuredBody>{build_section('<text>&a;</text>')}</structuredBody>"
    for value in ('"Gout"', f'SYSTEM "{secret.as_uri()}"'):
        document = read_cda_document(build_cda(body, f"<!DOCTYPE x [<!ENTITY a {value}>]>"), "a")
        assert "entities" in document.error
        assert not document.sections


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ('<id nullFlavor="UNK" root="1.2.3"/>', None),
        ('<id root="1.2.3"/>', None),
        ('<id root="2.16.840.1.113883.4.1" extension="000000001"/>', None),
        ('<id root="1.2.9" extension="000-00-0001"/><id root="1.2.3" extension="7"/>', "7"),
        ('<id root="2.16.840.1.113883.4.19" extension="7"/>', "7"),
    ],
)
def test_patient_id_is_neither_null_nor_a_government_id(ids, expected):
    markup = build_cda("").replace('<id root="1.2.3" extension="007"/>', ids)
    assert read_cda_document(markup, "a").subject.get("identifier", {}).get("value") == expected


def test_section_code_names_the_section():
    sections = build_section('<code code="48765-2"/><title>Alerts</title><text>Codeine</text>')
    sections += build_section('<code code="1-8"/><title>Other</title><text>Gout</text>')
    sections += build_section("<entry/>")
    document = read_cda_document(build_cda(f"<structuredBody>{sections}</structuredBody>"), "a")
    assert document.sections == (Section("Codeine", "Allergies"), Section("Gout", "Other"))
    assert document.warnings == ["Section 3 has only coded entries, which are not read."]


def test_replaced_document_in_another_file_is_not_coded(tmp_path):
    markup = build_cda(f"<structuredBody>{build_section('<text>Gout</text>')}</structuredBody>")
    parent = '<id root="1.2" extension="old"/>'
    relation = f"<parentDocument>{parent}</parentDocument>"
    relation = f'<relatedDocument typeCode="RPLC">{relation}</relatedDocument>'
    for name, header in (("a", parent), ("b", f'<id root="1.2" extension="new"/>{relation}')):
        (tmp_path / f"{name}.xml").write_text(
            markup.replace("<recordTarget>", f"{header}<recordTarget>")
        )
    old, new = InputSources([tmp_path], ReaderOptions()).read_documents()
    assert "replaces" in old.error
    assert get_text(new) == "Gout"
