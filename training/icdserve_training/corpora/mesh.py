"""Stream abstracts and their MeSH headings from PubMed's XML or BioASQ's JSON."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from icdserve.code_set import CodeSet, Entry
from icdserve.errors import InputError
from icdserve.note import Note
from icdserve.utils.streams import get_suffix, open_bytes, translate_read_errors
from icdserve_training.corpora.corpus import Corpus, Example
from icdserve_training.corpora.disk_store import ExampleStore
from icdserve_training.corpora.json_items import stream_json_items
from icdserve_training.corpora.settings import DataSettings
from icdserve_training.corpora.views import split_by_patient

SOURCES = (
    "PubMed abstracts, indexed with MeSH by the US National Library of Medicine, under its terms "
    "and conditions. Publishers may hold copyright in the abstracts."
)
_SUFFIXES = (".xml", ".json", ".zip")

Article = tuple[str, str, str, list[str]]
"""Its PMID, title, abstract and headings."""


def read_mesh(settings: DataSettings, data: Path, work_directory: Path) -> Corpus:
    """Return the corpus at `data`. A heading's name is its code, since BioASQ gives no id."""
    headings: set[str] = set()

    def generate_examples() -> Iterator[Example]:
        for path in list_mesh_files(data):
            for pmid, title, abstract, names in _read_articles(path, settings.encoding):
                codes = tuple(dict.fromkeys(filter(None, map(str.strip, names))))
                if codes and abstract.strip():
                    headings.update(codes)
                    yield Example(Note.of(f"{title}\n{abstract}".strip(), pmid), codes)

    store = ExampleStore(generate_examples(), work_directory)
    if not store:
        raise InputError(f"No article in {data} has both an abstract and MeSH headings.")
    train, dev = split_by_patient(store, settings.dev_share)
    codes = CodeSet([Entry(name, name) for name in sorted(headings)], release="MeSH")
    return Corpus("en", codes, train, dev, sources=SOURCES)


def list_mesh_files(data: Path) -> list[Path]:
    """Return `data` if it is a file, else the files in it or in its `mesh` subdirectory."""
    if data.is_file():
        return [data]
    directory = data / "mesh" if (data / "mesh").is_dir() else data
    files = [path for path in sorted(directory.glob("[!.]*")) if get_suffix(path.name) in _SUFFIXES]
    if not files:
        raise InputError(
            f"{data} holds no PubMed XML or BioASQ JSON. "
            f"Get some with: icdserve fetch mesh --to {data}"
        )
    return files


def _read_articles(path: Path, encoding: str) -> Iterator[Article]:
    with translate_read_errors(path.name):
        if get_suffix(path.name) != ".zip":
            with open_bytes(path) as stream:
                yield from _parse_articles(stream, path.name, encoding)
            return
        with ZipFile(path) as archive:
            for name in archive.namelist():
                if get_suffix(name) in _SUFFIXES[:2] and not name.startswith("__MACOSX"):
                    with archive.open(name) as member, open_bytes(member, name) as stream:
                        yield from _parse_articles(stream, name, encoding)


def _parse_articles(stream: IO[bytes], name: str, encoding: str) -> Iterator[Article]:
    return (
        _parse_pubmed(stream, name)
        if get_suffix(name) == ".xml"
        else _parse_bioasq(stream, name, encoding)
    )


def _parse_pubmed(stream: IO[bytes], name: str) -> Iterator[Article]:
    events = ElementTree.iterparse(stream, ("start", "end"))
    try:
        _, root = next(events)
        if root.tag not in ("PubmedArticleSet", "MedlineCitationSet"):
            raise InputError(f"{name} is not PubMed's XML, whose root is <PubmedArticleSet>.")
        for event, element in events:
            if event == "end" and element.tag == "MedlineCitation":
                yield (
                    element.findtext("PMID", ""),
                    " ".join(_find_texts(element, "Article/ArticleTitle")),
                    "\n".join(_find_texts(element, "Article/Abstract/AbstractText")),
                    _find_texts(element, "MeshHeadingList/MeshHeading/DescriptorName"),
                )
                root.clear()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML: {error}.") from None


def _find_texts(element: ElementTree.Element, path: str) -> list[str]:
    return ["".join(each.itertext()).strip() for each in element.iterfind(path)]


def _parse_bioasq(stream: IO[bytes], name: str, encoding: str) -> Iterator[Article]:
    try:
        texts = codecs.iterdecode(iter(lambda: stream.read(2**16), b""), encoding)
        for number, article in enumerate(stream_json_items(texts, "articles.item", name), 1):
            match article:
                case {"pmid": pmid, "meshMajor": list(names)}:
                    title, abstract = (article.get(key) or "" for key in ("title", "abstractText"))
                    yield str(pmid), str(title), str(abstract), list(map(str, names))
                case _:
                    raise InputError(f"{name}: article {number} lacks `pmid` or `meshMajor`.")
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding.removesuffix('-sig')} text. Some of BioASQ's releases "
            'need encoding = "latin-1" in the recipe\'s [data] table.'
        ) from None
