"""Run the first stage of training: fit the n-gram model, and store the notes as window datasets."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from rich.progress import Progress
from scipy.special import expit

from icdserve.backbone.weights import Backbone
from icdserve.errors import InputError
from icdserve.matching.lexicon import decode_lexicon_entries
from icdserve.matching.phrases import OPTIONAL
from icdserve.model.artifacts import ModelArtifacts, write_version
from icdserve.text.vocabulary import FIRST_ROW, UNKNOWN_ROW
from icdserve.utils.jit import Array
from icdserve_training.corpora import Corpus, load_corpus
from icdserve_training.corpora.validation import validate_corpus
from icdserve_training.corpora.views import count_codes
from icdserve_training.neural.dataset import TrainingExample, WindowDataset
from icdserve_training.neural.pretraining import create_unmatched_example, write_phrase_dataset
from icdserve_training.neural.vocabulary import StemmedSentences
from icdserve_training.neural.word2vec import train_word2vec
from icdserve_training.ngram.builder import NgramModel, build_ngram_model, is_held_out
from icdserve_training.recipe import Recipe

_MIN_PSEUDO_LABEL_PROBABILITY = 0.05


def preprocess_corpus(
    recipe: Recipe,
    data: Path,
    directory: Path,
    start: ModelArtifacts | None,
    start_backbone: Backbone | None,
    progress: Progress,
) -> None:
    """Write the model artifacts, datasets, initial embedding and corpus summary to `directory`.

    `start` and `start_backbone` are of the model that `recipe.start_from` names, if any.
    """
    task = progress.add_task("Reading the corpus", total=None)
    corpus = load_corpus(recipe.data, data, directory)
    validate_corpus(corpus)
    held_out_mask = np.fromiter((is_held_out(example, recipe) for example in corpus.train), bool)
    if held_out_mask.all() or not held_out_mask.any():
        raise InputError(
            f"training.held_out selects {held_out_mask.sum()} of the {len(held_out_mask)} training "
            "notes. Training needs notes of more patients."
        )
    progress.update(task, description="Training the n-gram model", total=recipe.ngrams.folds + 3)
    ngram_model = build_ngram_model(recipe, corpus, start, lambda: progress.advance(task))

    if recipe.network is not None:
        progress.update(task, description="Training word vectors")
        _initialize_embedding(recipe, corpus, ngram_model, start_backbone, directory)
    progress.update(task, description="Splitting the notes into windows", advance=1)
    for name, is_held_out_split in (("train", False), ("held_out", True)):
        examples = (
            ngram_model.build_example(index, corpus.train[index])
            for index in np.flatnonzero(held_out_mask == is_held_out_split).tolist()
        )
        WindowDataset.write(directory / name, (example for example in examples if example.windows))
    if recipe.network is not None and recipe.training.pretraining_epochs:
        write_phrase_dataset(directory / "phrases", _encode_phrases(ngram_model))
        WindowDataset.write(directory / "coded", _pseudo_label_notes(corpus, ngram_model))

    (directory / "parts").mkdir()
    write_version(directory / "parts", ngram_model.artifacts, None)
    corpus_summary = {
        "notes": len(held_out_mask),
        "sources": corpus.sources,
        "labels": count_codes(corpus.train),
    }
    (directory / "corpus.json").write_text(json.dumps(corpus_summary), "utf-8")
    progress.update(task, description="Preprocessed", completed=recipe.ngrams.folds + 3)


def _initialize_embedding(
    recipe: Recipe, corpus: Corpus, ngram_model: NgramModel, start: Backbone | None, directory: Path
) -> None:
    """Select the backbone's vocabulary, and write its word2vec vectors to `directory`."""
    assert recipe.network is not None
    settings = recipe.training
    sentences = StemmedSentences(
        corpus.language,
        lambda: chain((example.note for example in corpus.train), corpus.unlabelled),
        ngram_model.artifacts.names,
    )
    terms = (
        list(ngram_model.artifacts.scorer.vocabulary.terms) if settings.pretraining_epochs else []
    )
    stems = sentences.select_vocabulary(settings.vocabulary, start.embedded if start else [], terms)
    ngram_model.set_embedded_stems(stems)
    if settings.word2vec_epochs and start is None:
        size, epochs = recipe.network.embedding, settings.word2vec_epochs
        np.save(
            directory / "word2vec.npy", train_word2vec(sentences, stems, size, epochs, recipe.seed)
        )


def _encode_phrases(ngram_model: NgramModel) -> Iterator[tuple[Array, int]]:
    """Yield each phrase of the teacher's lexicon as embedding rows, with its code index."""
    embedded = ngram_model.artifacts.scorer.vocabulary.embedded
    terms = ngram_model.teacher.vocabulary.terms
    # Stems that share a matcher term, such as kidney and renal, are used in round-robin order.
    rows_by_term = defaultdict(list)
    for row, stem in enumerate(embedded, FIRST_ROW):
        rows_by_term[terms.get(stem)].append(row)
    row_cycles = {term: cycle(rows_by_term[term] or [UNKNOWN_ROW]) for term in terms.values()}
    for phrase, code, _ in decode_lexicon_entries(ngram_model.teacher.lexicon, terms):
        if not phrase.context:
            rows = [
                next(row_cycles[terms[stem]]) for stem, role in phrase.words if role != OPTIONAL
            ]
            yield np.array(rows, np.int32), code


def _pseudo_label_notes(corpus: Corpus, ngram_model: NgramModel) -> Iterator[TrainingExample]:
    """Yield the unlabelled notes' windows, with the teacher's probabilities as targets."""
    for note in corpus.unlabelled:
        for rows, codes, logits in ngram_model.build_windows(
            note, ngram_model.score_note(note, ngram_model.teacher)
        ):
            probabilities = expit(logits[:, 0])
            is_kept = probabilities >= _MIN_PSEUDO_LABEL_PROBABILITY
            yield create_unmatched_example(rows, codes[is_kept], probabilities[is_kept])
