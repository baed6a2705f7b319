import gzip
import json
from datetime import date

import pytest

from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.sources import InputSources
from icdserve.note import Section


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(InputSources([tmp_path / name], ReaderOptions(**options)).read_documents())

    return read


def test_a_text_file_keeps_its_line_ends_for_the_offsets(read):
    (document,) = read("visit.2026.txt", "\ufeffGout\r\nAcne")
    assert (document.id, document.sections) == ("visit.2026", (Section("Gout\r\nAcne"),))
    assert not document.extracted


def test_directory_is_read_in_order_and_counts_skipped_files(tmp_path):
    (tmp_path / "ward").mkdir()
    for name in ("b.txt", "ward/a.txt", ".hidden.txt", "scan.png"):
        (tmp_path / name).write_text("Gout")
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"Gout"))
    inputs = InputSources([tmp_path], ReaderOptions())
    assert [each.id for each in inputs.read_documents()] == ["a", "b", "ward/a"]
    assert inputs.skipped_suffixes == {".png": 1}
    done, total = inputs.get_progress()
    assert done == total > 0


def test_json_lines_continue_after_an_invalid_line(read):
    lines = [
        '{"id": 7, "text": "Gout", "setting": "Inpatient", "service_date": "2026-05-01"}',
        "",
        '{"id": "x", "text": "secret',
        '{"ID": "s", "sections": {"Plan": "Acne"}, "subject": "Patient/1", "codes": []}',
        '{"sections": [{"name": "Plan", "text": "Acne"}]}',
        '{"id": "n", "text": 5}',
        "[" * 100_000,
    ]
    first, broken, named, listed, number, deep = read("a.jsonl", "\r\n".join(lines))
    assert (first.id, first.setting, first.service_date) == ("7", "inpatient", date(2026, 5, 1))
    assert "line 3" in broken.error
    assert "secret" not in broken.error
    assert named.sections == listed.sections == (Section("Acne", "Plan"),)
    assert (named.id, named.subject, listed.id) == ("s", {"reference": "Patient/1"}, "a:5")
    assert (number.id, "strings" in number.error, "nested" in deep.error) == ("n", True, True)


def test_json_array_gives_one_note_for_each_item(read):
    documents = read("a.json", '[\n{"id": "1", "text": "Gout"},\n{"id": "2", "text": "Acne"}\n]')
    assert [each.id for each in documents] == ["1", "2"]


def test_chosen_columns_are_sections(read):
    table = '住院号,入院诊断,出院诊断,MRN\n"=""007""",咳嗽,肺炎,012\n'.encode("gb18030")
    (document,) = read("a.csv", table, encoding="gbk", text_columns=("入院诊断", "出院诊断"))
    assert document.id == "007"
    assert document.sections == (Section("咳嗽", "入院诊断"), Section("肺炎", "出院诊断"))
    assert document.subject["identifier"] == {"value": "012"}


def test_a_table_saved_as_text_is_not_one_note(read):
    assert [each.id for each in read("a.txt", "Export\nID\tNote\n1\tGout\n2\tAcne")] == ["1", "2"]
    assert len(read("a.txt", "Summary\nGout\nAcne", text_columns=("summary",))) == 2
    assert len(read("a.txt", "ID: 7, Note: gout\nAcne")) == 1


def test_markup_in_a_cell_is_extracted(read):
    (document,) = read("a.csv", "text\n{\\rtf1 Gout {\\strike asthma}}\n")
    assert (document.id, document.sections, document.extracted) == ("a:1", (Section("Gout"),), True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "痛风".encode("gb18030"), "--encoding"),
        ("a.txt", "Gout".encode("utf-16"), "--encoding"),
        ("a.txt", "Gout".encode("utf-16-le"), "UTF-16"),
        ("a.pdf", b"%PDF-1.7 \xff", "PDF"),
        ("a.csv", b"key,words\n1,Gout", "--text-column"),
        ("a.xml", b"<notes/>", "not C-CDA"),
        ("a.json", b'{\n"text": }', "line 2"),
        ("a.txt.gz", b"Gout", "damaged"),
    ],
)
def test_unreadable_file_gives_a_failed_document(read, name, content, message):
    (document,) = read(name, content)
    assert document.id == "a"
    assert message in document.error


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("broken", [b'{"text": "\xff"}', b'{"text": "cut'])
def test_invalid_json_line_fails_alone(read, index, broken):
    lines = [b'{"text": "Gout"}'] * 3
    lines[index] = broken
    documents = read("a.json", b"\n".join(lines))
    assert [bool(each.error) for each in documents] == [number == index for number in range(3)]
    assert f"line {index + 1}" in documents[index].error


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Gout ~~HIV,\nflu~~acne", "Gout acne"),
        ("Gout H\u0336I\u0336V\u0336", "Gout "),
        ("Gout <del>HIV</del>\nK < 3", "Gout\nK < 3"),
        ("~~~~\nGout\n~~~~ ~5 days ~~ acne ~~", None),
        ("~~5 days\n\nGout~~", None),
        ("K <low> and <b or c", None),
    ],
)
@pytest.mark.parametrize("name", ["a.md", "a.csv", "a.jsonl"])
def test_struck_passage_in_plain_text_is_omitted(read, name, text, expected):
    contents = {"a.md": text, "a.csv": f'text\n"{text}"', "a.jsonl": json.dumps({"text": text})}
    (document,) = read(name, contents[name])
    assert document.sections == (Section(expected or text),)
    assert document.extracted == (expected is not None)
