"""The releases that the default model knows: the packaged one, and those of `icdserve update`.

An installed release is one zip archive in the cache, with `tabular.xml` and any of `index.xml`,
`neoplasm.xml` and `drug.xml`.
"""

from datetime import date
from pathlib import Path
from zipfile import ZipFile

from icdserve.code_set import CodeSet, Synonym
from icdserve.model.repository import get_cache_directory
from icdserve.releases.conversions import derive_provisional_release, list_convertible_years
from icdserve.releases.merge import merge_releases
from icdserve.tables import builtin_tabular, read_codes, read_synonyms


def get_release_directory() -> Path:
    """Return the directory of the installed releases' archives."""
    return get_cache_directory() / "releases"


def list_release_archives() -> list[Path]:
    """Return the installed archives, oldest first: each name starts with the first valid date."""
    return sorted(get_release_directory().glob("[0-9]*.zip"))


def load_releases() -> list[CodeSet]:
    """Return the known releases, oldest first.

    A fiscal year that has a successor list and is not installed is derived from its predecessor.
    """
    tables = map(read_codes, [builtin_tabular(), *list_release_archives()])
    by_start = {table.valid_from: table for table in tables if table.valid_from}
    for year in list_convertible_years():
        if (start := date(year - 1, 10, 1)) not in by_start:
            previous = by_start[max(each for each in by_start if each < start)]
            by_start[start] = derive_provisional_release(previous, year)
    return [by_start[start] for start in sorted(by_start)]


def load_default_code_set() -> CodeSet:
    """Return the default model's code set: the codes of all known releases, retired ones too."""
    return merge_releases(load_releases())


def load_index_synonyms(codes: CodeSet) -> list[Synonym]:
    """Return the phrases for `codes` of the newest installed index, neoplasm and drug tables."""
    for path in reversed(list_release_archives()):
        with ZipFile(path) as archive:
            if archive.namelist() != ["tabular.xml"]:
                return read_synonyms(path, codes)
    return []
