from datetime import date

import pytest

from icdserve.errors import InputError
from icdserve.tables import builtin_tabular, read_codes, read_synonyms


@pytest.fixture(scope="module")
def codes():
    return read_codes(builtin_tabular())


def test_the_codes_are_those_of_the_publishers_list(codes):
    (listing,) = builtin_tabular().parent.glob("code-list*.txt")
    listed = {code for code in listing.read_text().split() if code[0].isalpha() and "-" not in code}
    headings = {code[:length] for code in listed for length in range(3, len(code))}
    assert {entry.code.replace(".", "") for entry in codes.entries} == listed
    assert {e.code.replace(".", "") for e in codes.entries if e.billable} == listed - headings


def test_release(codes):
    assert (codes.valid_from, codes.valid_to) == (date(2026, 4, 1), date(2026, 9, 30))


def test_notes(codes):
    fall = codes.by_code["W19.XXXA"]
    assert (fall.parent, fall.extension) == ("W19", "A")
    assert fall.name == "Unspecified fall, initial encounter"
    assert "Intermittent claudication" in codes.by_code["I73.9"].terms
    assert codes.by_code["I73.9"].excludes1 == ("I70.2-I70.7",)
    assert {"E10", "P70-P74"} <= set(codes.by_code["E11"].excludes1)
    assert "E11.21" in codes.by_code["N08"].excludes1
    assert "E08-E13" not in codes.by_code["N08"].excludes1
    assert "G30" in codes.by_code["F02"].code_first
    assert codes.by_code["F02.80"].manifestation
    assert not codes.by_code["B95.0"].manifestation


@pytest.mark.parametrize(
    ("code", "default"),
    [
        ("I10", "I10"),
        ("e119", "E11.9"),
        ("E11", "E11.9"),
        ("E11.32", "E11.3299"),
        ("E66.8", "E66.89"),
        ("G43", "G43.909"),
        ("M54.5", "M54.50"),
        ("S72.14-", "S72.143A"),
        ("T36.0X", "T36.0X1A"),
        ("w19.xxx", "W19.XXXA"),
        ("T78.07XD", "T78.079D"),
        ("E11.99", None),
        ("E1", None),
        ("", None),
    ],
)
def test_default_billable(codes, code, default):
    assert codes.default_billable(code) == default


def test_a_phrase_picks_the_child_that_it_names(codes):
    assert codes.default_billable("L89.15", "pressure ulcer stage 2 coccyx") == "L89.152"
    assert codes.default_billable("M25.56", "left knee pain") == "M25.562"


INDEX_XML = """<ICD10CM.index><letter>
<mainTerm><title>Abdomen, abdominal</title>
  <term level="1"><title>angina</title><code>K55.1</code></term></mainTerm>
<mainTerm><title>Gonalgia</title><see>Pain, knee</see></mainTerm>
<mainTerm><title>Hurt</title><see>Pain, by site</see></mainTerm>
<mainTerm><title>Pain<nemod>(sharp)</nemod></title><code>R52</code>
  <term level="1"><title>knee or patella NEC</title><code>M25.56-</code></term>
  <term level="1"><title>future</title><code>R52.77</code></term></mainTerm>
</letter></ICD10CM.index>"""
INDEX_CSV = """Level,Term,See,NonEssModif,Code
0,"Abdomen, abdominal",,,
1,angina,,,K55.1
0,Gonalgia,"Pain, knee",,
0,Hurt,"Pain, by site",,
0,Pain,,(sharp),R52
1,knee or patella NEC,,,M25.56-
1,future,,,R52.77
"""


@pytest.mark.parametrize(("name", "text"), [("index.xml", INDEX_XML), ("index.csv", INDEX_CSV)])
def test_an_index_gives_whole_phrases_for_billable_codes(codes, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert {each.text: each.code for each in read_synonyms(tmp_path / name, codes)} == {
        "Abdomen angina": "K55.1",
        "abdominal angina": "K55.1",
        "Gonalgia": "M25.569",
        "Pain (sharp)": "R52",
        "Pain knee (sharp)": "M25.569",
        "Pain patella (sharp)": "M25.569",
    }


@pytest.mark.parametrize(
    ("name", "phrase", "code"),
    [
        ("ICD10CM_2025_Index.csv", "Abdominalgia", "R10.9"),
        ("icd-10-cm-eindex-2025.xml", "Fall through roof (accidental)", "W13.2XXA"),
        ("icd-10-cm-neoplasm-2025.xml", "cancer scalp", "C44.40"),
        ("icd-10-cm-drug-2025.xml", "adverse effect Acebutolol", "T44.7X5A"),
    ],
)
def test_official_indexes(codes, shared_data, name, phrase, code):
    synonyms = read_synonyms(shared_data / "icd10cm" / name, codes)
    assert [each.code for each in synonyms if each.text == phrase] == [code]
    assert all(codes.by_code[each.code].billable for each in synonyms)


@pytest.mark.parametrize(
    "text",
    ["I10,high BP\ne11,T2DM\n", "My list\nPhrase;ICD code\nhigh BP;I10\n\nT2DM;E119\n"],
)
def test_a_users_list(codes, tmp_path, text):
    (path := tmp_path / "mine.csv").write_text(text)
    found = [(each.code, each.text) for each in read_synonyms(path, codes)]
    assert found == [("I10", "high BP"), ("E11.9", "T2DM")]


def test_a_wrong_code_in_a_users_list_is_named(codes, tmp_path):
    (path := tmp_path / "mine.csv").write_text("code,phrase\nI10,high BP\nI10.7,higher BP\n")
    with pytest.raises(InputError, match=r"row 3: the code I10\.7 is not in"):
        read_synonyms(path, codes)
