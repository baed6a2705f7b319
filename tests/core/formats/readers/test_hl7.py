from base64 import b64encode

import pytest
from tests.support.documents import get_text, read_content

from icdserve.formats.readers.replacements import withdraw_replaced
from icdserve.note import Section


def build_message(*segments, kind="MDM^T02", charset=""):
    return [
        f"MSH|^~\\&|A|B|C|D|20260501||{kind}|m1|P|2.5||||||{charset}",
        "PID|1||007^^^WARD&1.2.3&ISO^MR",
        "PV1" + "|" * 19 + "v1",
        *(["TXA" + "|" * 12 + "doc1"] if kind.startswith("MDM") else []),
        *segments,
    ]


@pytest.mark.parametrize("ending", ["\r", "\n", "\r\n"])
def test_text_spans_segments_and_is_unescaped(ending):
    lines = build_message(
        r"OBX|1|TX|1^Assessment||\H\Gout\N\ \T\ acne\.br\10\S\9 \F\ \E\ \XC3A9\~flu",
        "OBX|2|TX|1^Assessment||asthma||||||W",
        "OBX|3|NM|2^Pulse||72",
        "OBX|4|FT|1^Assessment||head",
        "ADD|ache",
        "and cough||||||F",
    )
    (document,) = read_content(f"\x0b{ending.join(lines)}{ending}\x1c\r")
    text = "Gout & acne\n10^9 | \\ é\nflu\nheadache\nand cough"
    assert (document.id, document.sections) == ("doc1", (Section(text, "Assessment"),))
    assert document.subject["identifier"]["system"] == "urn:oid:1.2.3"
    assert document.subject["identifier"]["value"] == "007"
    assert document.encounter["identifier"] == {"value": "v1"}


def test_base64_spans_segments():
    data = b64encode(rb"{\rtf1 Gout {\strike asthma}}").decode()
    parts = [f"OBX|1|ED|1||^text^RTF^Base64^{part}" for part in (data[:7], data[7:])]
    assert get_text(read_content("\r".join(build_message(*parts)))[0]) == "Gout"


def test_each_message_has_its_own_charset_and_error():
    messages = [
        "\r".join(build_message("OBX|1|TX|||痛风東", charset="GB 18030-2000")).encode("gb18030"),
        "\r".join(build_message("OBX|1|TX|||Ménière")).encode("latin-1"),
        "\r".join(build_message("OBX|1|TX|||Ménière", charset="8859/1")).encode("latin-1"),
        "\r".join(build_message(kind="ADT^A01")).encode(),
        "\r".join(
            build_message("OBX|1|ED|||^application^pdf^Base64^QQ==", "NTE|1||See it")
        ).encode(),
    ]
    chinese, wrong, french, admission, pdf = read_content(
        b"\r".join([b"BHS|^~\\&", *messages, b"BTS|5"])
    )
    assert (get_text(chinese), get_text(french)) == ("痛风東", "Ménière")
    assert "not UTF-8" in wrong.error
    assert "ADT" in admission.error
    assert "PDF" in pdf.error


def test_oru_gives_one_note_for_each_report():
    lines = build_message(
        *("OBR|1||r1", "OBX|1|TX|||Gout", "NTE|1||Acne", "OBR|2||r2", "OBX|1|NM|||5"),
        *("PID|2||008", "OBR|1||r3", "OBX|1|ST|||Flu"),
        kind="ORU^R01",
    )
    found = [
        (each.id, each.subject["identifier"]["value"], bool(each.encounter), get_text(each))
        for each in read_content("\n".join(lines))
    ]
    assert found == [("r1", "007", True, "Gout\nAcne"), ("r3", "008", False, "Flu")]


def read_segments(*segments, **options):
    return read_content("\r".join(build_message(*segments, **options)))


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("OBX|1|TX|||BP 120 | HR 70|sepsis||||||F|||20260501", "BP 120 | HR 70|sepsis"),
        ("OBX|1|ST|||BP 120|sepsis||||||F", "BP 120|sepsis"),
        ("OBX|1|FT|||BP 120|sepsis", "BP 120|sepsis"),
        ("OBX|1|TX|||BP 120||sepsis||||||F", "BP 120|sepsis"),
        ("OBX|1|TX|||Gout\rCKD| stage 3||||||F", "Gout\nCKD| stage 3"),
        ("OBX|1|TX|||Gout|||A|||F", "Gout"),
        ("OBX|1|TX|||Gout||||F", "Gout"),
        ("OBX|1|TX|||Gout|||||||||20260501||7^NAME", "Gout"),
        ("OBX|1|ST|||Positive|titer|Negative|A|||F", "Positive"),
        ("OBX|1|TX|||a|HIV||||||W  \rNTE|1||HIV\rOBX|2|TX|||Gout", "Gout"),
        ("NTE|1||BP 120| sepsis|RE|7^NAME", "BP 120| sepsis"),
        ("OBX|1|ED|||^text^plain^A^10^9 cells, gout", "10^9 cells, gout"),
        ("OBX|1|FT|||K <normal<br>No <b>fever</b>~<s>HIV</s><none>", "K <normal\nNo fever\n<none>"),
    ],
)
def test_text_with_unescaped_delimiters_is_kept(segment, expected):
    assert get_text(read_segments(segment)[0]) == expected


def test_pdf_beside_text_is_reported():
    pdf = "OBX|2|ED|||^application^pdf^Base64^QQ=="
    assert "PDF" in read_segments("OBX|1|TX|||See attached report.", pdf)[0].error
    (document,) = read_segments("OBX|1|TX|||Gout.", pdf)
    assert get_text(document) == "Gout."
    assert "PDF" in document.warnings[0]


def test_social_security_number_is_not_a_subject():
    (document,) = read_segments("PID|1||000000001^^^^SS~42^^^^MR", "OBX|1|TX|||Gout")
    assert document.subject["identifier"] == {"value": "42"}


def build_mdm(event, id, parent_id="", patient_id="p1"):
    return (
        f"MSH|^~\\&|||||||MDM^{event}|m1\rPID|1||{patient_id}\r"
        f"TXA{'|' * 12}{id}|{parent_id}\rOBX|1|TX|||Gout\r"
    )


def build_oru(status):
    return f"MSH|^~\\&|||||||ORU^R01|m1\rOBR|1||r1{'|' * 22}{status}\rOBX|1|TX|||Gout\r"


@pytest.mark.parametrize(
    ("messages", "expected_coded"),
    [
        ([build_mdm("T02", "a"), build_mdm("T10", "b", "a")], [False, True]),
        ([build_mdm("T02", "a"), build_mdm("T10", "b", "a", "p2")], [True, True]),
        ([build_mdm("T02", "a"), build_mdm("T06", "b", "a")], [True, True]),
        (
            [build_mdm("T02", "a"), build_mdm("T08", "a"), build_mdm("T08", "a")],
            [False, False, True],
        ),
        ([build_mdm("T02", "a"), build_mdm("T11", "a")], [False, False]),
        ([build_oru("P"), build_oru("F")], [False, True]),
        ([build_oru("F"), build_oru("C")], [False, True]),
        ([build_oru("F"), build_oru("F")], [True, True]),
    ],
)
def test_later_message_withdraws_the_document_that_it_replaces(messages, expected_coded):
    documents = withdraw_replaced(read_content("".join(messages)))
    assert [not document.error for document in documents] == expected_coded
