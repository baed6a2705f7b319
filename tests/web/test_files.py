"""Opening files of every format that the server reads."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect
from tests.support.binary_documents import build_pdf, build_word


def test_a_text_file_is_coded_however_it_was_saved_and_named_by_its_stem(coder):
    for name, content in {
        "0042.TXT": b"\xef\xbb\xbfGout.\r\nAsthma.",
        "0042.txt.gz": gzip.compress(b"Gout.\rAsthma."),
        "note 2027.01.08": b"Gout.\nAsthma.",
    }.items():
        coder.wait_for_result(lambda files={name: content}: coder.open_files(files))
        coder.press("Shift+A")
    transfer = coder.page.evaluate_handle(
        """() => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["Gout.\\nAsthma."], "病历.txt"));
            return transfer;
        }"""
    )
    coder.wait_for_result(
        lambda: coder["#reader"].dispatch_event("drop", {"dataTransfer": transfer})
    )
    coder.press("Shift+A")
    records = coder.download_records()
    assert [each.pop("id") for each in records] == ["0042", "0042-2", "note 2027.01.08", "病历"]
    assert records == [records[0]] * 4
    assert records[0]["text"] == "Gout.\nAsthma."


def test_files_of_other_formats_open_as_a_queue_of_notes(coder):
    pq.write_table(pa.table({"id": ["p1"], "text": ["Gout 6."]}), parquet := io.BytesIO())
    message = "MSH|^~\\&|||||20270108||MDM^T02|m1|P|2.5\rOBX|1|TX|||Gout 4.\r"
    coder.open_files(
        {
            "a.rtf": rb"{\rtf1 Gout 1.{\strike Asthma.}}",
            "b.html": b"<html><body><p>Gout 2.</p>",
            "c.jsonl": b'{"id": "j1", "text": "Gout 3."}',
            "d.hl7": message.encode(),
            "e.csv": b"text\nGout 5.",
            "f.parquet": parquet.getvalue(),
            "g.pdf": build_pdf("Gout 7."),
            "h.docx": build_word("Gout 8."),
        }
    )
    coder.wait_for_result(coder["text=Separate notes"].click)
    for _ in range(7):
        coder.press("a")
        coder.wait_for_result(lambda: coder.press("n"))
    records = coder.download_records("Accept them")
    assert [each["text"].strip() for each in records] == [f"Gout {n}." for n in range(1, 9)]
    assert [each["id"] for each in records] == ["a", "b", "j1", "m1", "e:1", "p1", "g", "h"]


def test_the_coder_chooses_an_encoding_and_a_column_when_they_are_needed(coder):
    coder["#model"].select_option("small_zh")
    coder.open_files({"a.csv": "序号,经过\n1,患者有高血压。".encode("gb18030")})
    expect(coder["#encoding"]).to_be_visible()
    coder["#encoding"].select_option("gb18030")
    coder["#file-dialog .primary"].click()
    coder["#text-column"].fill("经过")
    coder.wait_for_result(coder["#file-dialog .primary"].click)
    expect(coder["#text p"]).to_have_text("患者有高血压。")


def test_a_refused_file_is_named_with_its_cause_and_replaces_nothing(coder):
    coder["#whole"].fill("Gout.")
    for name, content, cause in (
        ("long.txt", b"a" * 1_000_001, "1,000,000 characters"),
        ("broken.xlsx", b"PK\x03\x04 truncated", "No note could be read"),
    ):
        coder.open_files({name: content})
        expect(coder["#error:visible"]).to_contain_text(cause)
        expect(coder["#error-subject"]).to_contain_text(name.partition(".")[0])
        expect(coder["#whole"]).to_have_value("Gout.")
