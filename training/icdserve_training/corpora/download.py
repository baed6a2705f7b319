"""Download public corpora from their publishers, and unpack them where the readers expect."""

import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from icdserve.errors import InputError
from icdserve.utils.download import ICD10CM_INDEX, download_file, resolve_mirror_url
from icdserve.utils.streams import translate_read_errors
from icdserve_training.corpora.chip import LINES_FILE, TABLE_FILE

PUBMED = "https://ftp.ncbi.nlm.nih.gov/pubmed/baseline/"
CBLUE = "https://tianchi.aliyun.com/dataset/95414"
_TEXT = r"text_files(?:_en)?/\w[\w.-]*\.txt"
_BACKGROUND = "background"


class Archive(NamedTuple):
    """A zip file to download, and the subdirectory to unpack it into."""

    url: str
    checksum: str | None
    members: dict[str, str]
    """Maps a pattern of member paths to a destination. Each must match; others are skipped."""
    directory: str


_INDEX = Archive(
    ICD10CM_INDEX,
    None,
    {
        rf"icd\W?10\W?cm[_-]{part}[_-]2025\.xml": f"icd-10-cm-{part}-2025.xml"
        for part in ("index", "eindex", "neoplasm", "drug")
    },
    "icd10cm",
)
ARCHIVES = {
    "codiesp": [
        Archive(
            "https://zenodo.org/records/3837305/files/codiesp.zip",
            "sha256:52b290233906a2eb589ac7b1d9429adeac88f6a9cae8b0d3c180504afbe61688",
            {
                r"((train|dev)/\2[DPX]\.tsv)": r"\1",
                rf"((?:train|dev)/{_TEXT})": r"\1",
                rf"({_BACKGROUND}/{_TEXT})": r"\1",
            },
            "codiesp",
        ),
        Archive(
            "https://zenodo.org/records/3706838/files/codiesp_codes.zip",
            "sha256:ed28f25e50fe958d660a07387414e98dbf9f86a172a1c418f11cc1cc449c9b8e",
            {r"codiesp-D_codes\.tsv": "codiesp-D_codes.tsv"},
            "codiesp",
        ),
        _INDEX,
    ],
    "icd10cm": [_INDEX],
    # The table's Chinese name does not survive every zip program.
    "chip-cdn": [
        Archive(
            "CHIP-CDN.zip",
            None,
            {re.escape(LINES_FILE): LINES_FILE, r"[^/]*v601\.xlsx": TABLE_FILE},
            "chip-cdn",
        )
    ],
}


def download_corpus(
    name: str, output_directory: Path, origin: str = "", files: int = 1
) -> list[Path]:
    """Download the corpus `name` into `output_directory`, and return the directories written.

    `origin` replaces the publishers: a mirror's URL or a directory, with the same file names.
    `files` is the number of PubMed files, of 30,000 citations each.
    """
    if name == "mesh":
        return [_download_pubmed(output_directory / "mesh", origin or PUBMED, files)]
    if name == "chip-cdn" and not origin:
        raise InputError(
            f"CHIP-CDN needs a login. Download CHIP-CDN.zip from {CBLUE}, then give its directory: "
            f"icdserve fetch chip-cdn --to {output_directory} --from DIRECTORY"
        )
    for archive in ARCHIVES[name]:
        url = resolve_mirror_url(origin, archive.url)
        _unpack_archive(
            download_file(url, archive.checksum, output_directory / ".downloads"),
            archive,
            output_directory / archive.directory,
        )
    return list(dict.fromkeys(output_directory / archive.directory for archive in ARCHIVES[name]))


def _unpack_archive(path: Path, archive: Archive, output_directory: Path) -> None:
    """Extract the members of `archive` from `path`, moving none until all have been read."""
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        staging_directory = Path(directory)
        with translate_read_errors(path.name), ZipFile(path) as opened:
            for member, destination in _match_members(opened.namelist(), archive, path.name):
                (staging_directory / destination).parent.mkdir(parents=True, exist_ok=True)
                with (
                    opened.open(member) as source,
                    (staging_directory / destination).open("wb") as target,
                ):
                    shutil.copyfileobj(source, target)
        if (staging_directory / _BACKGROUND).exists():
            with tarfile.open(staging_directory / f"{_BACKGROUND}.tar.gz", "w:gz") as packed:
                packed.add(staging_directory / _BACKGROUND, _BACKGROUND)
            shutil.rmtree(staging_directory / _BACKGROUND)
        for file in [each for each in staging_directory.rglob("*") if each.is_file()]:
            (output_directory / file.relative_to(staging_directory)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.move(file, output_directory / file.relative_to(staging_directory))


def _match_members(members: list[str], archive: Archive, name: str) -> Iterator[tuple[str, str]]:
    for pattern, destination in archive.members.items():
        matches = [
            match
            for member in members
            if not member.startswith("__MACOSX")
            and (match := re.fullmatch(f"(?:.*/)?{pattern}", member, re.IGNORECASE))
        ]
        if not matches:
            raise InputError(f"{name} is not the archive expected: nothing matches {pattern}.")
        yield from ((match.string, match.expand(destination)) for match in matches)


def _download_pubmed(output_directory: Path, origin: str, count: int) -> Path:
    """Download `count` files by the baseline's listing, whose names change every year."""
    with tempfile.TemporaryDirectory() as directory:

        def download_text(name: str) -> str:
            return download_file(resolve_mirror_url(origin, name), None, Path(directory)).read_text(
                "latin-1"
            )

        local = Path(origin).is_dir()
        listing = (
            " ".join(path.name for path in Path(origin).iterdir()) if local else download_text("")
        )
        names = sorted(set(re.findall(r"pubmed\d\dn\d{4}\.xml\.gz", listing)))
        if len(names) < count:
            raise InputError(f"{origin} lists {len(names):,} PubMed files, not {count:,}.")
        for name in names[:count]:
            if not (checksum := re.search(r"\b[0-9a-f]{32}\b", download_text(f"{name}.md5"))):
                raise InputError(f"{name}.md5 holds no checksum.")
            download_file(resolve_mirror_url(origin, name), f"md5:{checksum[0]}", output_directory)
    return output_directory
