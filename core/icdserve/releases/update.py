"""Fetch official releases from the CDC, a mirror or a directory, and install them."""

import lzma
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from icdserve.code_set import CodeSet
from icdserve.errors import InputError, LimitError, UnavailableError
from icdserve.releases.conversions import list_convertible_years
from icdserve.releases.installed import get_release_directory, load_releases
from icdserve.tables import read_codes, read_synonyms
from icdserve.tables.dispatch import MAX_BYTES
from icdserve.utils.download import download_file

PUBLISHER_URL = "https://ftp.cdc.gov/pub/Health_Statistics/NCHS/Publications/ICD10CM"
CHECKSUMS = {
    "icd10cm-table-and-index-2027.zip": (
        "sha256:99b5c2be16ff53eab861cc0be4b1dacba27f687b8ff4bc700679944355037ee0"
    ),
}
_ARCHIVE_NAME = re.compile(r"(tab.*index|xml).*\.zip$", re.IGNORECASE)
# The external-cause index, `eindex`, is not among them.
_TABLE_NAME = re.compile(r"(tabular|(?<![a-z])index|neoplasm|drug).*\.xml(\.xz)?$", re.IGNORECASE)
_IGNORED_NAME = re.compile(r"addend|__macosx|(^|/)\._|(?<![a-z])e-index", re.IGNORECASE)
_LINK = re.compile(r"""href=["']([^"'?#]+)""", re.IGNORECASE)
_MIN_CODE_FRACTION = 0.9
"""Of the previous release's entries; a smaller table is an excerpt."""


class InstalledRelease(NamedTuple):
    codes: CodeSet
    table_kinds: list[str]
    """Those of `tabular`, `index`, `neoplasm` and `drug` that the source had."""
    is_verified: bool
    """Whether the source matched a known checksum."""


def update_releases(origin: str, today: date) -> Iterator[InstalledRelease]:
    """Install the releases at `origin`, a directory, file or URL; if it is empty, the CDC's.

    The CDC's are those of each fiscal year up to that of `today`, and any later one published.
    """
    sources = _list_sources(origin, today) if origin else _list_publisher_sources(today)
    for locations in sources:
        yield _install_release(locations)


def _list_publisher_sources(today: date) -> Iterator[list[str]]:
    current_year = _get_fiscal_year(today)
    for year in range(list_convertible_years()[0], current_year + 2):
        directory_url = f"{PUBLISHER_URL}/{year}/"
        if (name := _get_archive_name(year)) in CHECKSUMS:
            yield [directory_url + name]
        elif archives := _select_archives(_list_links(directory_url)):
            yield archives[:1]
        elif year <= current_year:
            yield [directory_url + name]
        if archives := _select_archives(_list_links(f"{PUBLISHER_URL}/{year}-update/")):
            yield archives[:1]


def _list_sources(origin: str, today: date) -> Iterator[list[str]]:
    """Yield the paths or URLs of each release's files at `origin`."""
    if origin.lower().endswith(".zip") or _TABLE_NAME.search(_get_name(origin)):
        locations = [origin]
    elif origin.lower().startswith(("http://", "https://")):
        directory_url = origin.rstrip("/") + "/"
        # A mirror need not list its files.
        default_url = directory_url + _get_archive_name(_get_fiscal_year(today))
        locations = _list_links(directory_url) or [default_url]
    else:
        locations = [str(path) for path in sorted(Path(origin).iterdir())]
    tables = [each for each in locations if _get_table_kind(_get_name(each))]
    if any(_get_table_kind(_get_name(each)) == "tabular" for each in tables):
        yield tables
    elif origin.lower().endswith(".zip"):
        yield locations
    elif archives := _select_archives(locations):
        yield from ([archive] for archive in archives)
    else:
        raise InputError(
            f"{origin} has no ICD-10-CM tabular list as XML, and no archive such as "
            f"{_get_archive_name(_get_fiscal_year(today))}."
        )


def _list_links(directory_url: str) -> list[str]:
    """Return the files that the page at `directory_url` links in that directory, if it exists."""
    with tempfile.TemporaryDirectory() as directory, suppress(UnavailableError):
        page = download_file(directory_url, None, Path(directory)).read_text("utf-8", "replace")
        names = {link.rpartition("/")[2] for link in _LINK.findall(page)}
        return [urljoin(directory_url, f"./{name}") for name in sorted(names) if name]
    return []


def _select_archives(locations: list[str]) -> list[str]:
    """Return the archives of tables among `locations`, oldest release first."""

    def get_sort_key(location: str) -> tuple[list[str], bool]:
        name = _get_name(location).lower()
        return re.findall(r"20\d\d", name), "april" in name

    archives = [each for each in locations if _ARCHIVE_NAME.search(_get_name(each))]
    return sorted((a for a in archives if not _IGNORED_NAME.search(_get_name(a))), key=get_sort_key)


def _install_release(locations: list[str]) -> InstalledRelease:
    """Download and validate one release's files, then store them by an atomic rename."""
    directory = get_release_directory()
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=directory) as staging_name:
        staging_directory = Path(staging_name)
        tables: dict[str, bytes] = {}
        is_april = False
        for location in locations:
            checksum = CHECKSUMS.get(_get_name(location))
            path = download_file(location, checksum, staging_directory / "downloads")
            for name, content in _read_tables(path):
                if (kind := _get_table_kind(name)) in tables:
                    raise InputError(f"There are several {kind} files, such as {name}. Keep one.")
                tables[kind] = content
                if kind == "tabular":
                    is_april = "april" in name.lower() or "-update/" in location.lower()
        if "tabular" not in tables:
            raise InputError(f"{_get_name(locations[0])} has no ICD-10-CM tabular list as XML.")
        staged = staging_directory / ("update-april.zip" if is_april else "update.zip")
        with ZipFile(staged, "w") as archive:
            # A bare ZipInfo has a fixed timestamp, so the same tables give the same cache key.
            for kind, content in sorted(tables.items()):
                archive.writestr(ZipInfo(f"{kind}.xml"), content, ZIP_DEFLATED)
        codes = read_codes(staged)
        _validate_release(codes)
        if len(tables) > 1:
            read_synonyms(staged, codes)
        staged.replace(directory / f"{codes.valid_from}-{staged.name}")
    return InstalledRelease(codes, sorted(tables), checksum is not None)


def _read_tables(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each table in the XML, xz or zip file at `path`."""
    try:
        if path.suffix.lower() == ".zip":
            with ZipFile(path) as archive:
                for name in filter(_get_table_kind, archive.namelist()):
                    with archive.open(name) as member:
                        yield f"{path.name}/{name}", _check_size(member.read(MAX_BYTES + 1), name)
        else:
            with lzma.open(path) if path.suffix.lower() == ".xz" else path.open("rb") as file:
                yield path.name, _check_size(file.read(MAX_BYTES + 1), path.name)
    except (BadZipFile, lzma.LZMAError, EOFError, RuntimeError, zlib.error) as error:
        raise InputError(f"{path.name} cannot be unpacked: {error}.") from None


def _check_size(content: bytes, name: str) -> bytes:
    if len(content) > MAX_BYTES:
        raise LimitError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB for a table.")
    return content


def _validate_release(codes: CodeSet) -> None:
    """Raise InputError unless `codes` is a complete release adjacent to the known ones."""
    if not (codes.valid_from and codes.valid_to):
        raise InputError(f"The tabular list's version is {codes.release!r}, not a fiscal year.")
    known = load_releases()
    first_day, last_day, one_day = known[0].valid_from, known[-1].valid_to, timedelta(days=1)
    assert first_day and last_day
    if codes.valid_from > last_day + one_day or codes.valid_to < first_day - one_day:
        raise InputError(
            f"{codes.release} is not adjacent to the known releases, which are valid from "
            f"{first_day} to {last_day}. Install those in between first."
        )
    if len(codes.entries) < _MIN_CODE_FRACTION * len(known[0].entries):
        raise InputError(
            f"The tabular list has {len(codes.entries):,} entries and {known[0].release} has "
            f"{len(known[0].entries):,}, so it is incomplete."
        )


def _get_table_kind(name: str) -> str:
    """Return `tabular`, `index`, `neoplasm` or `drug` for the file `name`; "" for other files."""
    match = _TABLE_NAME.search(name.rpartition("/")[2])
    return match[1].lower() if match and not _IGNORED_NAME.search(name) else ""


def _get_name(location: str) -> str:
    return unquote(location.rpartition("/")[2])


def _get_archive_name(year: int) -> str:
    return f"icd10cm-table-and-index-{year}.zip"


def _get_fiscal_year(day: date) -> int:
    return day.year + (day.month >= 10)
