import subprocess
import sys
from datetime import date

import pytest
from typer.testing import CliRunner

from icdserve import Coder
from icdserve.errors import InputError, ModelError
from icdserve_cli.main import app

ENGLISH = "code,name\nI10,Essential hypertension\nM10.9,Gout\nR50.9,Fever\nS93.401A,Ankle sprain\n"
CHINESE = "编码,名称\nI10.x00,高血压\nK76.000,脂肪肝\nN20.000,肾结石\n"
GERMAN = "code;name\n7;Nierenstein\n8;Akute Bronchitis\n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ICDSERVE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "en.csv").write_text(ENGLISH, "utf-8")
    (tmp_path / "zh.csv").write_text(CHINESE, "utf-8")

    def build(*arguments):
        arguments = ["build", "--to", "model", *map(str, arguments)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Coder.load("model"), result

    return build


def coded(coder, note):
    return {code.code for code in coder.code(note).codes}


def test_a_table_becomes_a_model_with_a_card(build):
    coder, _ = build("--codes", "en.csv", "--language", "EN-us")
    assert coded(coder, "HTN and gout. No fever.") == {"I10", "M10.9"}
    assert "suggestions for a coder to review" in coder.model.card
    assert "Not measured" in coder.model.card
    (flag,) = coder.code("Gout.", service_date=date(2020, 1, 1)).flags
    assert flag.rule == "service_date_unchecked"


def test_a_users_phrase_outranks_the_projects(build, tmp_path):
    build("--codes", "en.csv", "--language", "en")
    (tmp_path / "own.csv").write_text("code,phrase\nM10.9,the king's disease\nR50.9,HTN\n")
    coder, _ = build("--codes", "en.csv", "--language", "en", "--synonyms", "own.csv")
    assert coder.model.ref.version == "2"
    assert coded(coder, "HTN. King's disease.") == {"R50.9", "M10.9"}
    assert "2 phrases supplied by the user" in coder.model.card


def test_an_index_adds_its_terms_but_not_ordinary_words(build, tmp_path):
    terms = "".join(
        f"<mainTerm><title>{title}</title><code>R50.9</code></mainTerm>"
        for title in ("Febrile agitans", "Old")
    )
    (tmp_path / "index.xml").write_text(
        f"<ICD10CM.index><letter><title>F</title>{terms}</letter></ICD10CM.index>"
    )
    coder, _ = build("--codes", "en.csv", "--language", "en", "--index", "index.xml")
    (code,) = coder.code("Febrile agitans.").codes
    assert code.evidence[0].text == "Febrile agitans"
    assert coded(coder, "An old man.") == set()


def test_any_language_and_any_codes(build, tmp_path):
    (tmp_path / "de.csv").write_text(GERMAN)
    coder, _ = build("--codes", "de.csv", "--language", "de")
    assert coded(coder, "Nierensteine; Bronchitis, akut.") == {"7", "8"}


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("1. Nierenstein\n2. Akute Bronchitis", {"7", "8"}),
        ("Keine akute Bronchitis.\n- Nierenstein", {"7"}),
        ("Kein Nierenstein, akute Bronchitis", set()),
        ("Bronchitis nicht akut", set()),
        ("Ausgeschlossen:\nNierenstein\nAkute Bronchitis", set()),
        ("Nierenstein?", set()),
        ("Nierenstein:\nnein", set()),
        ({"Familienanamnese": "Nierenstein"}, set()),
    ],
)
def test_without_cues_only_bare_lines_are_accepted(build, tmp_path, note, expected):
    (tmp_path / "de.csv").write_text(GERMAN)
    coder, _ = build("--codes", "de.csv", "--language", "de")
    result = coder.code(note)
    assert {code.code for code in result.codes} == expected
    demoted = [flag.rule for code in result.candidates for flag in code.flags]
    assert len(expected) == 2 or result.excluded or "unverified_context" in demoted


def test_a_cue_file_gives_a_language_its_context(build, tmp_path):
    (tmp_path / "de.csv").write_text(GERMAN)
    cues = "\ufeff# Verneinung\r\nClause negated: kein | keine\r\nends negated: aber\r\n"
    (tmp_path / "cues.txt").write_text(cues, "utf-8")
    coder, _ = build("--codes", "de.csv", "--language", "de", "--cues", "cues.txt")
    result = coder.code("Kein Nierenstein, aber eine akute Bronchitis.")
    assert [code.code for code in result.codes] == ["8"]
    assert [(code.code, code.reason) for code in result.excluded] == [("7", "negated")]


@pytest.mark.parametrize("line", ["kein", "clause: kein", "clause no: kein", "word negated: ?"])
def test_an_invalid_cue_is_reported_with_its_line(build, tmp_path, line):
    (tmp_path / "cues.txt").write_text(f"word negated: nicht\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        build("--codes", "en.csv", "--language", "en", "--cues", "cues.txt")


def test_icd9_takes_the_common_synonyms(build, tmp_path):
    rows = "250.00,Diabetes mellitus\n496,Chronic airway obstruction\nV18.0,Family history\n"
    (tmp_path / "icd9.csv").write_text(f"code,name\n{rows}")
    coder, _ = build("--codes", "icd9.csv", "--language", "en")
    assert coded(coder, "COPD. Father has T2DM.") == {"496", "V18.0"}


def test_another_encoding_is_named_by_the_error(build, tmp_path):
    (tmp_path / "gb.csv").write_text(CHINESE, "gb18030")
    with pytest.raises(InputError, match="--encoding"):
        build("--codes", "gb.csv", "--language", "zh")
    coder, _ = build("--codes", "gb.csv", "--language", "zh", "--encoding", "gb18030")
    assert coded(coder, "脂肪肝") == {"K76.000"}


def test_codes_that_may_not_be_reported_are_left_out(build, tmp_path):
    (tmp_path / "grey.txt").write_text("I10.x00\n")
    coder, _ = build("--codes", "zh.csv", "--language", "zh", "--not-billable", "grey.txt")
    assert coded(coder, "高血压，脂肪肝") == {"K76.000"}


def test_fetching_the_chinese_table_builds_its_model(build, shared_data):
    coder, _ = build("--fetch", "icd10-cn", "--from", shared_data / "icd10-cn")
    assert coded(coder, "上感") == {"J06.900"}
    assert "model-labelled" in coder.model.card


def test_a_fetched_table_must_have_its_checksum(build, tmp_path):
    (tmp_path / "ICD10国临版v2.0.dat").write_text(CHINESE, "utf-8")
    with pytest.raises(InputError, match="checksum"):
        build("--fetch", "icd10-cn", "--from", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--codes", "en.csv"], "--language"),
        (["--codes", "en.csv", "--language", "../en"], "two-letter"),
        (["--codes", "zh.csv", "--language", "en"], "names are in Chinese"),
        (["--codes", "en.csv", "--language", "zh"], "names are not in Chinese"),
        (["--codes", "zh.csv", "--fetch", "icd10-cn"], "one of them"),
        (["--from", "."], "--fetch"),
    ],
)
def test_a_bad_request_leaves_no_model(build, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        build(*arguments)
    assert not (tmp_path / "model").exists()


def test_building_does_not_import_torch(build, tmp_path):
    script = (
        "import sys; from icdserve_cli.build import build; from pathlib import Path;"
        "build(Path('model'), Path('en.csv'), 'en'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert (tmp_path / "model" / "1").is_dir()


def test_a_model_in_use_is_not_replaced_by_one_of_another_language(build):
    build("--codes", "en.csv", "--language", "en")
    with pytest.raises(ModelError, match="language en, and this one is of zh"):
        build("--codes", "zh.csv", "--language", "zh")
    assert coded(Coder.load("model"), "Gout.") == {"M10.9"}
