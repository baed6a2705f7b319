"""`icdserve update`, against a local HTTP server and directories."""

import hashlib
import lzma
import threading
from contextlib import contextmanager
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import pytest
from tests.accuracy.score import compute_micro_f1, load_english_coder, read_cases, score_cases
from tests.support.releases import CASES, IN_2026, IN_2027, get_codes
from typer.testing import CliRunner

from icdserve import Coder
from icdserve.errors import InputError, UnavailableError
from icdserve.releases import installed, update
from icdserve_cli.main import app

ARCHIVE_NAME = "icd10cm-table-and-index-2027.zip"


@contextmanager
def serve_directory(directory):
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def updated(official_directory, tmp_path_factory):
    """The default model and its code set, after an update from a mirror."""
    with pytest.MonkeyPatch.context() as patch, serve_directory(official_directory) as url:
        patch.setenv("ICDSERVE_CACHE", str(tmp_path_factory.mktemp("cache")))
        result = CliRunner().invoke(app, ["update", "--from", url], catch_exceptions=False)
        assert "tables: drug, index, neoplasm, tabular" in result.stdout
        return Coder.load(), installed.load_default_code_set()


@pytest.fixture(scope="module")
def coder(updated):
    return updated[0]


@pytest.fixture(scope="module")
def tabular(official_directory):
    return lzma.decompress((official_directory / "icd10cm_tabular_2027.xml.xz").read_bytes())


@pytest.fixture
def source_directory(tmp_path, monkeypatch):
    """An empty directory, which is also served in place of the publisher; the cache is empty."""
    monkeypatch.setenv("ICDSERVE_CACHE", str(tmp_path / "cache"))
    (directory := tmp_path / "source").mkdir()
    with serve_directory(directory) as url:
        monkeypatch.setattr(update, "PUBLISHER_URL", url)
        yield directory


def write_archive(path, member_name, content):
    path.parent.mkdir(exist_ok=True)
    with ZipFile(path, "w") as archive:
        archive.writestr(f"Table and Index/{member_name}", content)
        archive.writestr("Table and Index/icd10cm-eindex-2027.xml", "not read")
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def run_update(origin="", today=IN_2027):
    return list(update.update_releases(str(origin), today))


@pytest.mark.parametrize(
    ("text", "expected_2026", "expected_2027"),
    [
        *CASES,
        ("VEXAS syndrome.", "M04.8", "M04.3"),
        ("Loeys-Dietz syndrome.", "Q87.89", "Q87.A"),
        ("Arrhythmogenic cardiomyopathy.", "I42.8", "I42.81"),
    ],
)
def test_the_service_date_selects_the_release(coder, text, expected_2026, expected_2027):
    assert get_codes(coder, text, IN_2026) == expected_2026
    assert get_codes(coder, text, IN_2027) == expected_2027


def test_titles_are_official(coder):
    (code,) = coder.code("Familial dilated cardiomyopathy.").codes
    assert (code.code, code.name) == ("I42.01", "Familial-genetic dilated cardiomyopathy")
    assert not any("icdserve update" in flag.reason for flag in code.flags)


def test_each_code_converts_to_one_of_the_other_release(updated, billable_in_2027):
    old, new = updated[1].releases
    assert {entry.code for entry in new.codes.entries if entry.billable} == billable_in_2027
    assert (len(new.replacements), len(old.replacements)) == (30, 190)
    for release in (old, new):
        for code, options in release.replacements.items():
            assert options, code
            assert all(release.codes.by_code[option].billable for option, _ in options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Achalasia of the esophagus and Zenker diverticulum.", "K22.0 K22.5"),
        ("Benign neoplasm of the epiglottis.", "D14.1"),
        ("Adverse effect of amiodarone.", "T46.2X5A"),
    ],
)
def test_the_index_and_its_tables_are_used(coder, text, expected):
    assert get_codes(coder, text) == expected


@pytest.mark.parametrize(("name", "tolerance"), [("short-en", 0.005), ("aci", 0.02)])
def test_ordinary_notes_are_coded_no_worse(coder, shared_data, name, tolerance):
    """On the 20 visit notes, one code is worth 0.007."""
    before, after = (
        compute_micro_f1(score_cases(each, read_cases(name, "fixing", shared_data)))
        for each in (load_english_coder(), coder)
    )
    assert after >= before - tolerance


def test_the_publishers_releases_are_installed_in_order(source_directory, tabular, monkeypatch):
    checksum = write_archive(source_directory / "2027" / ARCHIVE_NAME, "tabular.xml", tabular)
    monkeypatch.setitem(update.CHECKSUMS, ARCHIVE_NAME, checksum)
    write_archive(source_directory / "2027-update" / "XML.zip", "tabular.xml", tabular)
    next_year = tabular.replace(b"<version>2027", b"<version>2028")
    write_archive(source_directory / "2028" / "table and index.zip", "tabular.xml", next_year)
    results = run_update(today=date(2027, 8, 1))
    assert [result.is_verified for result in results] == [True, False, False]
    assert [release.valid_from for release in installed.load_releases()] == [
        date(2026, 4, 1),
        date(2026, 10, 1),
        date(2027, 4, 1),
        date(2027, 10, 1),
    ]


def test_a_missing_or_altered_archive_installs_nothing(source_directory, tabular):
    with pytest.raises(UnavailableError, match=r"404.*--from"):
        run_update()
    write_archive(source_directory / "2027" / ARCHIVE_NAME, "tabular.xml", tabular)
    for origin in ("", source_directory / "2027", f"{update.PUBLISHER_URL}/2027"):
        with pytest.raises(InputError, match="checksum"):
            run_update(origin)
    assert list(installed.get_release_directory().iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("readme.txt", b"", "no ICD-10-CM tabular list"),
        ("table-index.zip", b"<html>", "cannot be unpacked"),
        ("tabular.xml.xz", b"<html>", "cannot be unpacked"),
        ("tabular.xml", b"<ICD10CM.tabular><version>", "not well-formed"),
        ("tabular.xml", 2027, "incomplete"),
        ("tabular.xml", 2030, "not adjacent"),
        ("tabular.xml", 1, "not a fiscal year"),
    ],
)
def test_a_bad_source_is_rejected(source_directory, name, content, message):
    if isinstance(content, int):
        content = (
            f"<ICD10CM.tabular><version>{content}</version><chapter><section><diag><name>A00</name>"
            "<desc>Cholera</desc></diag></section></chapter></ICD10CM.tabular>"
        ).encode()
    (source_directory / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        run_update(source_directory)
    assert installed.list_release_archives() == []
