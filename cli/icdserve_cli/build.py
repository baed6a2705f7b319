"""`icdserve build`: a model from a code table alone."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from icdserve.errors import InputError

_FILES = "Reading files"


def build(
    to: Annotated[
        Path, Option(help="The model's directory. If it holds a model, a version is added.")
    ],
    codes: Annotated[
        Path | None,
        Option(help="A code table: XML, text, CSV, spreadsheet or zip. Without it, ICD-10-CM."),
    ] = None,
    language: Annotated[
        str, Option(metavar="CODE", help="Of the table and of the notes: en, zh, es, de, ...")
    ] = "",
    synonyms: Annotated[
        list[Path] | None,
        Option(help="Your own codes and phrases, which outrank all others. May be repeated."),
    ] = None,
    index: Annotated[
        list[Path] | None,
        Option(help="An official Alphabetic Index, neoplasm or drug table. May be repeated."),
    ] = None,
    cues: Annotated[
        Path | None,
        Option(help="Words that deny or qualify a finding, as in `clause negated: kein | ohne`."),
    ] = None,
    fetch: Annotated[
        Literal["icd10-cn", "icd10cm-index"] | None,
        Option(
            case_sensitive=False,
            help="Download 国家临床版 2.0 as the table, or ICD-10-CM's Alphabetic Index.",
        ),
    ] = None,
    origin: Annotated[
        str,
        Option(
            "--from",
            metavar="URL|DIR",
            help="With --fetch: take the file from a mirror, or from a directory of downloads.",
        ),
    ] = "",
    encoding: Annotated[
        str, Option(help="Of text files, such as gb18030.", rich_help_panel=_FILES)
    ] = "utf-8-sig",
    name_column: Annotated[
        str,
        Option(help="The names' heading, or their column's number.", rich_help_panel=_FILES),
    ] = "",
    not_billable: Annotated[
        Path | None,
        Option(help="Codes that may not be reported, such as 医保 灰码.", rich_help_panel=_FILES),
    ] = None,
) -> None:
    """Make a model from a code table, with no training data."""
    from rich.console import Console

    from icdserve.building.builder import build_model, parse_language
    from icdserve.context.cues import read_cue_file
    from icdserve.matching.lexicon import Source
    from icdserve.model import repository
    from icdserve.releases.installed import load_default_code_set, load_index_synonyms
    from icdserve.tables import read_codes, read_synonyms
    from icdserve.tables.dispatch import mark_not_billable
    from icdserve.utils import download

    def fetched(url: str, checksum: str | None) -> Path:
        directory = repository.get_cache_directory() / "downloads"
        return download.download_file(download.resolve_mirror_url(origin, url), checksum, directory)

    if origin and not fetch:
        raise InputError("--from says where --fetch takes its file. Give both, or give --codes.")
    if fetch == "icd10-cn" and codes:
        raise InputError("--fetch icd10-cn and --codes each give a table. Give one of them.")
    if codes and not language:
        raise InputError("Give the table's language too, as in --language zh.")
    language = parse_language(language or ("zh" if fetch == "icd10-cn" else "en"))
    lists = [(path, Source.INDEX) for path in index or ()]
    lists += [(path, Source.LIST) for path in synonyms or ()]
    cue_lines = read_cue_file(cues, encoding) if cues else []
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    with console.status("Reading the table") as status:
        if fetch == "icd10-cn":
            codes = fetched(download.CHINESE_TABLE, download.CHINESE_TABLE_CHECKSUM)
        elif fetch:
            lists.append((fetched(download.ICD10CM_INDEX, None), Source.INDEX))
        if codes:
            table, phrases = read_codes(codes, encoding, name_column, not_billable), []
        else:
            table = load_default_code_set()
            phrases = [(synonym, Source.INDEX) for synonym in load_index_synonyms(table)]
            if not_billable:
                mark_not_billable(table, not_billable, encoding)
        phrases += [
            (synonym, source)
            for path, source in lists
            for synonym in read_synonyms(path, table, encoding)
        ]
        status.update("Compiling the model")
        version = build_model(table, language, phrases, to, cue_lines)
    billable = sum(entry.billable for entry in table.entries)
    print(f"{to}: version {version}, {billable:,} codes. Try: icdserve code NOTE --model {to}")
