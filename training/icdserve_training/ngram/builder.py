"""Build the n-gram model of a recipe, and convert notes into training examples with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from icdserve.matching.lexicon import LexiconEntry, Source, decode_lexicon_entries
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.matching.resources import load_rewrites
from icdserve.model.artifacts import ModelArtifacts
from icdserve.model.manifest import Manifest
from icdserve.note import Note
from icdserve.scoring.heads import NgramMatrix, compute_ngram_rows
from icdserve.scoring.scorer import WINDOW, Scorer, compute_window_starts
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import Vocabulary
from icdserve_training.corpora import Corpus, Example
from icdserve_training.corpora.views import ExampleView, hash_to_unit_interval, sample_notes
from icdserve_training.neural.dataset import TrainingExample, WindowFeatures
from icdserve_training.ngram.dcanm import build_dcanm_scorer
from icdserve_training.ngram.ranker import RankerTrainer, WindowLogits
from icdserve_training.ngram.synonyms import build_entries, list_known_synonyms
from icdserve_training.recipe import Recipe


@dataclass
class NgramModel:
    """The model's artifacts before the backbone is trained, and their scorers."""

    artifacts: ModelArtifacts
    teacher: Scorer
    """Like `artifacts.scorer`, but built without the held-out notes."""
    out_of_fold: dict[int, list[WindowLogits]] = field(default_factory=dict)
    """The logits of each note in the ranker's training sample, by note index."""

    def __post_init__(self) -> None:
        self._code_indices = {code: row for row, code in enumerate(self.artifacts.codes)}

    def set_embedded_stems(self, stems: list[str]) -> None:
        """Make `stems` the backbone's vocabulary."""
        scorer = self.artifacts.scorer
        vocabulary = Vocabulary(scorer.vocabulary.language, scorer.vocabulary.terms, stems)
        self.artifacts.scorer = replace(scorer, vocabulary=vocabulary)

    def build_example(self, note_index: int, example: Example) -> TrainingExample:
        """Return the features of `example`, the training note at `note_index`."""
        window_logits = self.out_of_fold.get(note_index) or self.score_note(
            example.note, self.artifacts.scorer
        )
        labels = np.array(
            [self._code_indices[code] for code in example.codes if code in self._code_indices],
            np.int32,
        )
        return TrainingExample(
            self.build_windows(example.note, window_logits),
            labels,
            np.ones(len(labels), np.float32),
        )

    def score_note(self, note: Note, scorer: Scorer) -> list[WindowLogits]:
        """Return the n-gram logits of each window of `note` under `scorer`."""
        if isinstance(scorer.head, NgramMatrix):
            matches = (matched for _, matched in scorer.match_windows(scorer.tokenize_note(note)))
            return [
                WindowLogits(
                    match.code_matches.codes, compute_ngram_rows(match.mentions, match.code_matches)
                )
                for match in matches
            ]
        scored = scorer.score_windows(scorer.tokenize_note(note))
        return [WindowLogits(window.matched.code_matches.codes, window.logits) for window in scored]

    def build_windows(self, note: Note, window_logits: list[WindowLogits]) -> list[WindowFeatures]:
        """Pair the embedding rows of each window of `note` with its `window_logits`."""
        tokens = tokenize([section.text for section in note.sections])
        rows = self.artifacts.scorer.vocabulary.lookup_ids(tokens).rows
        return [
            WindowFeatures(
                rows[start : start + WINDOW], codes, values if values.ndim == 2 else values[:, None]
            )
            for start, (codes, values) in zip(
                compute_window_starts(len(rows)), window_logits, strict=True
            )
        ]


def is_held_out(example: Example, recipe: Recipe) -> bool:
    """Return whether `example` is reserved for the backbone's early stopping and calibration."""
    return hash_to_unit_interval(example, "fold") < recipe.training.held_out


def build_ngram_model(
    recipe: Recipe, corpus: Corpus, start: ModelArtifacts | None, advance: Callable[[], None]
) -> NgramModel:
    """Return the n-gram model of `recipe`, trained on `corpus`.

    It inherits the lexicon entries of `start`. `advance` is called for progress.
    """
    settings = recipe.ngrams
    entries = [entry for entry in corpus.codes.entries if entry.billable]
    codes, names = [entry.code for entry in entries], [entry.name for entry in entries]

    def assemble_artifacts(scorer: Scorer, head: str) -> ModelArtifacts:
        manifest = Manifest.from_code_set(corpus.codes, corpus.language, scorer.scoring, head)
        return ModelArtifacts(manifest, codes, names, scorer, card="")

    if settings.head != "trees":
        scorer = build_dcanm_scorer(corpus.language, names, settings.head == "ngram_matrix")
        return NgramModel(assemble_artifacts(scorer, "ngram_matrix"), scorer)

    normalizer = PhraseNormalizer(
        corpus.language, load_rewrites(corpus.language) if settings.word_lists else ()
    )
    code_indices = {code: row for row, code in enumerate(codes)}
    known_entries = build_entries(
        list_known_synonyms(corpus, settings.word_lists), normalizer, code_indices
    )
    known_entries += _inherit_entries(start, code_indices) if start else []
    indices = sample_notes(corpus.train, settings.most_tokens)
    examples = list(ExampleView(corpus.train, indices=indices))
    trainer = RankerTrainer(examples, codes, names, normalizer, known_entries, settings)
    scorer, window_logits = trainer.fit(recipe.seed, advance)
    teacher_indices = [note for note, each in enumerate(examples) if not is_held_out(each, recipe)]
    teacher = (
        trainer.rebuild_lexicon(scorer, teacher_indices)
        if recipe.training.pretraining_epochs
        else scorer
    )
    return NgramModel(
        assemble_artifacts(scorer, "trees"), teacher, dict(zip(indices, window_logits, strict=True))
    )


def _inherit_entries(start: ModelArtifacts, code_indices: dict[str, int]) -> Iterator[LexiconEntry]:
    """Yield the lexicon entries of `start`, except its table's names, as word-list entries."""
    if start.manifest.head != "ngram_matrix":
        for phrase, code, sources in decode_lexicon_entries(
            start.scorer.lexicon, start.scorer.vocabulary.terms
        ):
            if start.codes[code] in code_indices and not sources & (
                1 << Source.NAME | 1 << Source.TERM
            ):
                yield LexiconEntry(phrase, code_indices[start.codes[code]], Source.LIST)
