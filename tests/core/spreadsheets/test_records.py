import csv
import gzip
import io

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve.errors import InputError, LimitError
from icdserve.spreadsheets.records import read_records, read_rows, stream_records
from icdserve.utils import streams

COLUMNS = {"id": ["note_id", "id"], "text": ["text"]}
EXPECTED = [{"id": "007", "text": "Cough, fever; 咳嗽"}, {"id": "008", "text": 'Said "ouch"\nGout'}]
CLEAN = 'id,text\n007,"Cough, fever; 咳嗽"\n008,"Said ""ouch""\nGout"\n'


def read_fields(path, **options):
    return [record.fields for record in read_records(path, COLUMNS, **options)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("id,text", " Note ID , TEXT"),
        CLEAN.replace('"\n0', '"\r\n,\r\n\r\n0'),
        "Export of 2026, ward 3\n\n" + CLEAN,
        "Text\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(',"C', ';"C').replace(',"S', ';"S').replace("id,", "id;"),
        'text\tid\nCough, fever; 咳嗽\t007\n"Said ""ouch""\nGout"\t008',
        CLEAN.replace("008,", "id,text\n008,"),
    ],
)
def test_saved_variant_gives_the_same_records(tmp_path, text):
    (path := tmp_path / "notes.csv").write_bytes(text.encode())
    assert read_fields(path) == EXPECTED


@given(st.lists(st.text(st.sampled_from('ab,;\t|"\r\n咳')), max_size=8), st.sampled_from(",;\t|"))
def test_any_cell_survives_any_separator(texts, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    records = stream_records(io.BytesIO(buffer.getvalue().encode()), "notes.csv", COLUMNS)
    assert [record.fields["text"] for record in records] == texts


def test_gzip_and_parquet(tmp_path):
    (packed := tmp_path / "notes.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(EXPECTED), tmp_path / "notes.parquet")
    assert read_fields(packed) == read_fields(tmp_path / "notes.parquet") == EXPECTED


@pytest.mark.parametrize(("number_format", "id"), [("General", "7"), ("0000", "0007")])
def test_a_workbook_gives_every_sheet_with_the_header_as_it_is_shown(tmp_path, number_format, id):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title, row in (("May", (7, "Gout")), ("June", ("008", "Acne")), ("Old", ("9", "Flu"))):
        sheet = book.create_sheet(title)
        sheet["B3"], sheet["C3"] = "ID", "Text"
        sheet["B5"], sheet["C5"] = row
    book["May"]["B5"].number_format = number_format
    book["Old"].sheet_state = "hidden"
    book.save(tmp_path / "notes.xlsx")
    records = read_records(tmp_path / "notes.xlsx", COLUMNS)
    assert [(each.row.location, *each.fields.values()) for each in records] == [
        ("sheet May, row 5", id, "Gout"),
        ("sheet June, row 5", "008", "Acne"),
    ]


def test_rows_keep_their_numbers(tmp_path):
    (path := tmp_path / "a.txt").write_text("a;b\n\n;\nc;d\n")
    assert [row[:2] for row in read_rows(path)] == [(1, ["a", "b"]), (4, ["c", "d"])]


def test_an_unquoted_separator_is_an_error_and_not_a_shorter_note(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text\n1,Gout, ruled out\n2,Acne,\n")
    assert [bool(record.error) for record in read_records(path, COLUMNS)] == [True, False]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'id,text\n1,ok\n2,"open\n3,swallowed\n', "row 3: a double quote"),
        ("a.csv", "id,text\n1,咳嗽".encode("gb18030"), "--encoding"),
        ("a.csv", b"key,words\n1,secret", "no header with a column named note_id or id"),
        ("a.csv", b"id,text,Text\n1,a,b", "two columns"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ("a.xlsx", b"not a workbook", "workbook"),
        ("a.parquet", b"PAR1", "Parquet"),
    ],
)
def test_error_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_fields(tmp_path / name)


def test_line_past_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_CHARACTERS", 100)
    (path := tmp_path / "a.csv").write_text("id,text\n1," + "a" * 200)
    with pytest.raises(LimitError):
        read_fields(path)
