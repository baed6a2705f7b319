import io
import json
import re
import struct
from datetime import date
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.xml.constants import ARC_CONTENT_TYPES, SHARED_STRINGS, SHEET_MAIN_NS
from tests.support.documents import get_text, read_content

from icdserve.errors import InputError, LimitError
from icdserve.note import Section
from icdserve.spreadsheets import workbook_parser


def save_workbook(workbook):
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_sheet_that_is_not_read_is_reported():
    workbook = openpyxl.Workbook()
    for title, heading in (("May", "text"), ("June", "summary"), ("Old", "text")):
        sheet = workbook.create_sheet(title)
        sheet.append(["id", heading])
        sheet.append([title, "Gout"])
    workbook["Old"].sheet_state = "hidden"
    may, june, old = read_content(save_workbook(workbook), "a.xlsx")
    assert get_text(may) == "Gout"
    assert "sheet June has no header" in june.error
    assert "sheet Old is hidden" in old.error
    assert june.is_input_incomplete


def move_to_shared_strings(content):
    """Store the strings of the workbook `content` in a shared table, as Excel does."""
    with ZipFile(io.BytesIO(content)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    sheet, strings = "xl/worksheets/sheet1.xml", []

    def share(match):
        strings.append(b"<si>%b</si>" % match[1])
        return b't="s"><v>%d</v>' % (len(strings) - 1)

    members[sheet] = re.sub(rb't="inlineStr"><is>(.*?)</is>', share, members[sheet], flags=re.S)
    assert len(strings) == 5
    table = b'<sst xmlns="%b">%b</sst>' % (SHEET_MAIN_NS.encode(), b"".join(strings))
    members["xl/sharedStrings.xml"] = table
    part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    members[ARC_CONTENT_TYPES] = members[ARC_CONTENT_TYPES].replace(b"</Types>", part.encode())
    with ZipFile(buffer := io.BytesIO(), "w") as target:
        for name, data in members.items():
            target.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("convert", [bytes, move_to_shared_strings])
def test_struck_text_in_a_workbook_is_omitted(convert):
    workbook = openpyxl.Workbook()
    partly_struck = CellRichText("Gout. ", TextBlock(InlineFont(strike=True), "HIV."))
    for row in (("id", "text"), (1, partly_struck), (2, "HIV"), (3, "Acne")):
        workbook.active.append(row)
    workbook.active["A3"].font = workbook.active["B3"].font = Font(strike=True)
    partial, struck, plain = read_content(convert(save_workbook(workbook)), "a.xlsx")
    assert (get_text(partial), partial.extracted) == ("Gout. ", True)
    assert (struck.id, "struck through" in struck.error) == ("2", True)
    assert (plain.id, get_text(plain), plain.extracted) == ("3", "Acne", False)


def test_strikeout_is_detected_in_formats_that_cannot_locate_it():
    def build_xls_font(flags):
        return b"\xd0\xcf" + struct.pack("<6H", 0x31, 26, 200, flags, 0x7FFF, 400)

    with ZipFile(ods := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", '<a style:text-line-through-style="solid"/>')
    for content in (build_xls_font(0x08), ods.getvalue()):
        with pytest.raises(InputError, match=r"Save it as \.xlsx"):
            workbook_parser._has_struck_text(content)
    assert not workbook_parser._has_struck_text(build_xls_font(0x02))


@pytest.mark.parametrize("far_cell", ["BZ1000000", "XFD1048576"])
def test_workbook_with_a_huge_empty_range_is_rejected(far_cell):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active[far_cell] = "text"
    with pytest.raises(LimitError, match="400 MiB"):
        read_content(save_workbook(workbook), "a.xlsx")


def test_every_known_text_column_is_coded_and_other_prose_is_reported():
    row = {"id": "1", "text": "Gout", "report_text": "Sepsis", "author": "Ward team"}
    row["remarks"] = "She was also seen for a cough that began last week"
    table = f"{','.join(row)}\n{','.join(row.values())}\n"
    for (document,) in (read_content(table, "a.csv"), read_content(json.dumps(row))):
        assert (get_text(document), document.extracted) == ("Gout\nSepsis", True)
        assert document.warnings == ["The text in 'remarks' was not read. See --text-column."]
    (chosen,) = read_content(table, "a.csv", text_columns=("text",))
    assert (chosen.sections, chosen.warnings) == ((Section("Gout"),), [])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2026-05-01 09:30", date(2026, 5, 1)),
        ("20260501", date(2026, 5, 1)),
        ("2026/5/1", date(2026, 5, 1)),
        ("5/13/2026", date(2026, 5, 13)),
        ("13.05.2026", date(2026, 5, 13)),
        ("1-May-2026", date(2026, 5, 1)),
        ("05/01/2026", None),
    ],
)
def test_setting_and_service_date_columns_are_used(cell, expected):
    (document,) = read_content(f"Setting,Service Date,Text\nIn-patient,{cell},Gout", "a.csv")
    assert (document.setting, document.service_date) == ("inpatient", expected)
    assert bool(document.warnings) == (expected is None)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,status,text\n1,Entered in Error,HIV\n2,final,Gout"),
        ("a.csv", "ROW_ID,ISERROR,TEXT\n1,1,HIV\n2,,Gout"),
        ("a.jsonl", '{"status": "entered-in-error", "text": "HIV"}\n{"status": 1, "text": "Gout"}'),
    ],
)
def test_row_entered_in_error_is_not_coded(name, content):
    withdrawn, current = read_content(content, name)
    assert "is marked entered" in withdrawn.error
    assert get_text(current) == "Gout"


def test_numbered_lines_are_joined_in_any_order():
    rows = [("b", 10, "flu"), ("a", 2, "HIV}}"), ("b", 9, "No"), ("a", 1, r"{\rtf1 Gout{\strike ")]
    table = "note_id,line,text\n" + "".join(f"{id},{line},{text}\n" for id, line, text in rows)
    lines = "\n".join(
        json.dumps(dict(zip(("id", "line", "text"), row, strict=True))) for row in rows
    )
    for documents in (read_content(table, "a.csv"), read_content(lines, "a.jsonl")):
        assert [(each.id, get_text(each)) for each in documents] == [
            ("b", "No\nflu"),
            ("a", "Gout"),
        ]
    with pytest.raises(LimitError, match="over 3 numbered lines"):
        read_content(table, "a.csv", max_numbered_lines=3)


def test_conflicting_or_missing_lines_are_reported():
    table = "id,line,text\na,1,Gout\na,1,Acne\nb,1,No\nb,3e0,flu\nb,n/a,Gout"
    conflict, gap, unnumbered = read_content(table, "a.csv")
    assert "not valid" in unnumbered.warnings[0]
    assert "both line 1" in conflict.error
    assert "gap" in gap.warnings[0]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (b'2,"secret', "double quote"),
        (b'2,"secret" words', "double quote"),
        (b'2,"a\nthe "secret" one\nsecret, too"', "double quote"),
        (b"2,secret \xff", "not utf-8"),
        (b"secret", "not a whole row"),
        (b"more secret, words", "not a whole row"),
        (b"secret,a,b", "3 cells"),
    ],
)
def test_broken_row_fails_alone_and_its_text_is_not_an_id(broken, message):
    content = b'id,text\n1,Gout\n%b\n3,Acne\n4,"Flu, mild"\n' % broken
    documents = read_content(content, "a.csv")
    assert [each.id for each in documents if not each.error] == ["1", "3", "4"]
    assert "a.csv, row 3" in documents[1].error
    assert message in documents[1].error
    assert not any("secret" in each.id + each.error for each in documents)
