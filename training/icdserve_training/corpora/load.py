"""Load the corpus that a recipe's `[data]` table describes."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from icdserve.code_set import Entry
from icdserve.errors import InputError
from icdserve_training.corpora.chip import read_chip
from icdserve_training.corpora.codiesp import read_codiesp
from icdserve_training.corpora.corpus import Corpus
from icdserve_training.corpora.mesh import read_mesh
from icdserve_training.corpora.mimic import read_mimic
from icdserve_training.corpora.notes import read_notes
from icdserve_training.corpora.settings import DataSettings
from icdserve_training.corpora.views import ExampleView, count_codes, restrict_to_codes

_PUBLIC_CORPORA = ("codiesp", "chip-cdn")


def load_corpus(settings: DataSettings, data: Path, work_directory: Path) -> Corpus:
    """Return the corpus at `data`, sampled and filtered by `settings`.

    A large corpus is backed by a temporary file in `work_directory`.
    """
    corpus = _read_corpus(settings, data, work_directory)
    if settings.with_dev:
        corpus = replace(corpus, train=ExampleView(corpus.train, corpus.dev), dev=())
    if settings.share < 1:
        order = np.random.default_rng(0).permutation(len(corpus.train))
        indices = np.sort(order[: max(1, round(settings.share * len(order)))])
        corpus = replace(corpus, train=ExampleView(corpus.train, indices=indices))
    counts = count_codes(corpus.train)
    if not counts:
        raise InputError(f"No training note in {data} has a code.")
    corpus = _add_missing_codes(corpus, counts)
    if settings.commonest:
        kept = set(sorted(counts, key=lambda code: (-counts[code], code))[: settings.commonest])
        train, dev = restrict_to_codes(corpus.train, kept), restrict_to_codes(corpus.dev, kept)
        return _restrict_code_set(replace(corpus, train=train, dev=dev), kept)
    return _restrict_code_set(corpus, counts) if settings.seen_only else corpus


def _read_corpus(settings: DataSettings, data: Path, work_directory: Path) -> Corpus:
    if settings.corpus in _PUBLIC_CORPORA and (settings.codes or data.is_file()):
        raise InputError(
            f"The recipe is for {settings.corpus}, which is a directory with its own code table. "
            "For your own notes, add --set 'data.corpus=\"notes\"' and their --language."
        )
    try:
        match settings.corpus:
            case "codiesp":
                return read_codiesp(data, settings.language, settings.index)
            case "chip-cdn":
                return read_chip(data)
            case "notes":
                return read_notes(settings, data, work_directory)
            case "mimic3" | "mimic4":
                return read_mimic(settings, data, work_directory)
            case "mesh":
                return read_mesh(settings, data, work_directory)
    except (FileNotFoundError, NotADirectoryError) as error:
        if settings.corpus not in _PUBLIC_CORPORA:
            raise InputError(f"There is no file {error.filename}.") from None
        raise InputError(
            f"There is no file {error.filename}. "
            f"Get the data with: icdserve fetch {settings.corpus} --to {data}"
        ) from None


def _add_missing_codes(corpus: Corpus, labels: Collection[str]) -> Corpus:
    """Add the `labels` that the corpus's code table lacks, which are mostly truncated codes."""
    entries = corpus.codes.entries
    added = [
        Entry(code, next((each.name for each in entries if each.code.startswith(code)), code))
        for code in sorted(labels)
        if code not in corpus.codes.by_code
    ]
    return (
        replace(corpus, codes=replace(corpus.codes, entries=entries + added)) if added else corpus
    )


def _restrict_code_set(corpus: Corpus, kept: Collection[str]) -> Corpus:
    entries = [
        entry if entry.parent in kept else replace(entry, parent="")
        for entry in corpus.codes.entries
        if entry.code in kept
    ]
    synonyms = [each for each in corpus.synonyms if each.code in kept]
    return replace(corpus, codes=replace(corpus.codes, entries=entries), synonyms=synonyms)
