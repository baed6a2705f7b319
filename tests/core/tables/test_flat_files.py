from datetime import date
from zipfile import ZipFile

import openpyxl
import pytest

from icdserve.code_set import ICD9CM, ICD10, ICD10CM
from icdserve.errors import InputError
from icdserve.tables import read_codes


@pytest.fixture
def read(tmp_path):
    def read(text, name="codes.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return read_codes(tmp_path / name, **options)

    return read


def names(codes):
    return {entry.code: entry.name for entry in codes.entries}


@pytest.mark.parametrize(
    "text",
    [
        'code,name\nI10,Hypertension\nM10.9,"Gout, unspecified"\n',
        "I10,Hypertension\nM10.9,Gout, unspecified\n",
        "\ufeffOur codes\r\n\r\nCODE;Name\r\ni10;Hypertension\r\n;\r\nm10.9;Gout, unspecified\r\n",
        "I10    Hypertension\nM109   Gout, unspecified\n",
        "Hypertension\tI10\nGout, unspecified\tM10.9\n",
        "No.|Chapter|ICD-10|Short name|Long name\n1|Heart|I10|HTN|Hypertension\n"
        "2|Bones|M10.9|Gout|Gout, unspecified\n",
        "code\tname\nI00-I99\tCirculation\nI10\tHypertension\nBones\nM10.9\tGout, unspecified",
    ],
)
def test_any_layout_gives_the_same_table(read, text):
    assert names(read(text)) == {"I10": "Hypertension", "M10.9": "Gout, unspecified"}


def test_codes_of_no_known_system_are_kept_as_written(read):
    codes = read("code,name\n1001,Gout\n10012,Acne\nhtn,Hypertension\n")
    assert [(e.code, e.parent, e.billable) for e in codes.entries] == [
        (code, "", True) for code in ("1001", "10012", "htn")
    ]
    assert codes.system == ""


def test_a_heading_is_not_billable_but_a_chosen_category_is(read):
    codes = read("E11.9,Plain\nE11,Diabetes\nJ45,Asthma\nJ45.2,Mild\n")
    assert [(e.code, e.billable) for e in codes.entries] == [
        ("E11", False),
        ("E11.9", True),
        ("J45", True),
        ("J45.2", True),
    ]
    assert not read("code,name,billable\nJ45,Asthma,0\nJ45.2,Mild,1\n").entries[0].billable


def test_icd9_gets_its_dots(read):
    codes = read("00845 C. difficile\n25000 Diabetes\nV5861 Anticoagulants\nE8889 Fall\n", "dx.txt")
    assert (codes.system, [*names(codes)]) == (ICD9CM, ["008.45", "250.00", "V58.61", "E888.9"])


def test_icd9_stored_as_numbers_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (("code", "name"), (401.9, "Hypertension"), (250.00, "Diabetes")):
        book.active.append(row)
    book.save(tmp_path / "codes.xlsx")
    with pytest.raises(InputError, match=r"row 2: .* stored as a number"):
        read_codes(tmp_path / "codes.xlsx")


@pytest.mark.parametrize(
    "row", ["E11.201+N08.3* 甲病", "E11.201†N08.3* 甲病", "E11.201 +N08.3*  甲病"]
)
def test_daggers(read, row):
    codes = read(f"I10.X00 乙病\n{row}\nN08.3* 丙病\n", "表.dat")
    assert names(codes) == {"I10.x00": "乙病", "E11.201+N08.3*": "甲病", "N08.3*": "丙病"}
    assert [entry.manifestation for entry in codes.entries] == [False, False, True]
    assert codes.by_code["N08.3*"].code_first == ("E11.201",)


def test_an_asterisk_code_in_its_own_column(read):
    codes = read("主要编码,附加编码,疾病名称\nE11.201+,N08.3*,甲病\nI10.x00,,乙病\n")
    assert [*names(codes)] == ["E11.201+N08.3*", "I10.x00"]


def test_grey_codes_are_not_billable(read, tmp_path):
    (tmp_path / "表灰码.dat").write_text("\ufeffI10.x00\n", encoding="utf-8")
    codes = read("I10.x00 某(甲)病\nI10.x01 重症病\nI10.x09 甲病\n", "表.dat")
    assert [entry.billable for entry in codes.entries] == [False, True, True]
    assert codes.default_billable("I10") == "I10.x09"


def test_a_zipped_order_file(tmp_path):
    lines = [("W19", 0, "Fall"), ("W19XXXA", 1, "Fall, first visit")]
    text = "".join(
        f"{n:05} {code:7} {billable} {'Short':60} {name}\r\n"
        for n, (code, billable, name) in enumerate(lines, 1)
    )
    with ZipFile(tmp_path / "codes.zip", "w") as archive:
        archive.writestr("x/icd10cm_order_addenda_2024.txt", "Add: nothing")
        archive.writestr("x/icd10cm_order_2024.txt", text)
    codes = read_codes(tmp_path / "codes.zip")
    assert names(codes) == {"W19": "Fall", "W19.XXXA": "Fall, first visit"}
    assert (codes.default_billable("W19"), codes.valid_from) == ("W19.XXXA", date(2023, 10, 1))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "a.csv", "no column of codes"),
        ("I10\nM10.9\n", "a.csv", "no column of codes"),
        ("I10,Hypertension\nM10.9,\n", "a.csv", r"row 2: the code M10\.9 has no name"),
        ("<ICD10CM.index/>", "a.xml", "tabular list"),
        ("<ICD10CM.tabular>", "a.xml", "well-formed"),
        ("no archive", "a.zip", "damaged"),
    ],
)
def test_a_bad_table_gets_its_cause(read, text, name, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


@pytest.mark.parametrize(
    ("path", "options", "system", "billable", "diabetes"),
    [
        ("icd10cm/2020-ICD-10-CM-Codes.zip", {}, ICD10CM, 72_184, "E11.9"),
        ("codiesp/codiesp-D_codes.tsv", {"name_column": "3"}, ICD10CM, 71_486, "E11.9"),
        ("icd10-cn/ICD10国临版v2.0.dat", {}, ICD10, 35_587, "E11.900"),
        ("icd10-cn/国家临床版2.0疾病诊断编码（ICD-10）.xlsx", {}, ICD10, 35_862, "E11.900"),
        ("icd10-cn/ICD10医保版v2.0.dat", {}, ICD10, 30_612, "E11.900"),
        ("icd10-cn/ICD-10北京版6.01.csv", {"encoding": "gb18030"}, ICD10, 23_658, "E11.901"),
    ],
)
def test_published_tables(shared_data, path, options, system, billable, diabetes):
    codes = read_codes(shared_data / path, **options)
    assert (codes.system, sum(entry.billable for entry in codes.entries)) == (system, billable)
    assert codes.default_billable("E11") == diabetes
    assert codes.by_code[diabetes].name.startswith(("Type 2 diabetes", "2型糖尿病", "Ⅱ型糖尿病"))


def test_another_encoding_is_an_option_that_the_error_names(shared_data):
    with pytest.raises(InputError, match="--encoding: gb18030"):
        read_codes(shared_data / "icd10-cn/ICD-10北京版6.01.csv")
