"""Test downloads against a loopback server, with synthetic archives in the publishers' layouts."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from icdserve.errors import InputError, UnavailableError
from icdserve_cli.main import app
from icdserve_training.corpora import DataSettings, Span, load_corpus
from icdserve_training.corpora.chip import LINES_FILE, TABLE_FILE
from icdserve_training.corpora.download import ARCHIVES, download_corpus

INDEX = """<ICD10CM.index><letter><mainTerm><title>Podagra</title><code>M10.9</code></mainTerm>
</letter></ICD10CM.index>"""
ZIPS = {
    "codiesp.zip": {
        f"final_dataset_v4_to_publish/{split}/{name}": text
        for split in ("train", "dev", "test", "background")
        for name, text in {
            f"{split}D.tsv": "S1-1\tm10.9\n",
            f"{split}X.tsv": "S1-1\tDIAGNOSTICO\tm10.9\tGota\t0 4\n",
            "text_files/S1-1.txt": "Gota.",
            "text_files_en/S1-1.txt": "Gout.",
        }.items()
    },
    "codiesp_codes.zip": {"codiesp_codes/codiesp-D_codes.tsv": "M10.9\tGota\tGout\n"},
    "icd10cm-table-index-2025.zip": {
        f"icd-10-cm-{part}-2025.xml": INDEX for part in ("index", "eindex", "neoplasm", "drug")
    },
    "CHIP-CDN.zip": {f"CHIP-CDN/{LINES_FILE}": "[]", "CHIP-CDN/╣·╝╩ v601.xlsx": "table"},
}


@pytest.fixture
def published(tmp_path):
    directory = tmp_path / "published"
    directory.mkdir()
    for name, members in ZIPS.items():
        with ZipFile(directory / name, "w") as archive:
            for member, text in members.items():
                archive.writestr(member, text)
    return directory


@pytest.fixture
def mirror(published, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=published)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloaded_codiesp_is_readable_and_cached(published, mirror, tmp_path, monkeypatch):
    def pin_checksum(archive):
        content = (published / archive.url.rpartition("/")[2]).read_bytes()
        return archive._replace(checksum=hashlib.sha256(content).hexdigest())

    monkeypatch.setitem(ARCHIVES, "codiesp", list(map(pin_checksum, ARCHIVES["codiesp"])))
    data = tmp_path / "data"
    run = CliRunner().invoke(app, ["fetch", "codiesp", "--to", str(data), "--from", mirror])
    assert run.stdout.splitlines() == [str(data / "codiesp"), str(data / "icd10cm")]
    assert not list(data.rglob("test*"))
    (published / "codiesp.zip").unlink()
    download_corpus("codiesp", data, mirror)
    spanish, english = (
        load_corpus(DataSettings(corpus="codiesp", language=language), data, tmp_path)
        for language in ("es", "en")
    )
    assert spanish.dev[0].spans == (Span("M10.9", ((0, 4),)),)
    assert [note.sections[0].text for note in english.unlabelled] == ["Gout."]
    assert english.synonyms[0].text == "Podagra"


def test_archive_with_a_checksum_mismatch_is_discarded(mirror, tmp_path):
    with pytest.raises(InputError, match="does not have the checksum"):
        download_corpus("codiesp", tmp_path / "data", mirror)
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_missing_or_wrong_download_changes_nothing(published, mirror, tmp_path):
    archive = published / "icd10cm-table-index-2025.zip"
    with pytest.raises(UnavailableError, match="404"):
        download_corpus("icd10cm", tmp_path, f"{mirror}/elsewhere")
    archive.write_text("<html>Please sign in</html>")
    with pytest.raises(InputError, match="cannot be unpacked"):
        download_corpus("icd10cm", tmp_path, mirror)
    with ZipFile(archive, "w") as partial_archive:
        partial_archive.writestr("icd-10-cm-index-2025.xml", INDEX)
    with pytest.raises(InputError, match="not the archive expected"):
        download_corpus("icd10cm", tmp_path, mirror)
    assert not (tmp_path / "icd10cm").exists()


def test_chip_comes_from_the_users_own_download(published, tmp_path):
    with pytest.raises(InputError, match="needs a login"):
        download_corpus("chip-cdn", tmp_path)
    download_corpus("chip-cdn", tmp_path, str(published))
    assert {path.name for path in (tmp_path / "chip-cdn").iterdir()} == {LINES_FILE, TABLE_FILE}


def test_pubmed_files_are_found_by_listing_and_checked(published, mirror, tmp_path):
    for name in ("pubmed31n0001.xml.gz", "pubmed31n0002.xml.gz"):
        (published / name).write_bytes(b"first")
        (published / f"{name}.md5").write_text(f"MD5({name})= {hashlib.md5(b'first').hexdigest()}")
    (published / "pubmed31n0002.xml.gz").write_bytes(b"cut")
    download_corpus("mesh", tmp_path, mirror)
    with pytest.raises(InputError, match=r"0002.xml.gz does not have the checksum"):
        download_corpus("mesh", tmp_path, mirror, files=2)
    assert [path.read_bytes() for path in (tmp_path / "mesh").iterdir()] == [b"first"]
