"""Train one language's shipped weights.

1. The span encoder, on the code table, the project's synonyms and public lists of names.
2. A tagger for each fold of the training notes, which never sees that fold, and one on all.
3. The mention forest, and then the claim and principal forests, on what the fold taggers output.
   A tagger is overconfident on its own training notes, so the forests could not learn from those.

Stages 1 and 2 are kept in the work directory, and reused if they are there.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, cast

from icdserve.backbone.engine import OnnxEngine, stack_windows, unstack_outputs
from icdserve.backbone.tagger import Tagger
from icdserve.backbone.tagger_graph import build_tagger_graph
from icdserve.backbone.weights_file import read_weights, write_weights
from icdserve.building.builder import build_artifacts
from icdserve.building.index_phrases import add_labelled_phrases, index_phrases
from icdserve.learned.name_terms import compute_name_terms
from icdserve.learned.pretrained import Pretrained
from icdserve.linking.span_encoder import SpanEncoder
from icdserve.model.model import Model
from icdserve.note import Note, Options
from icdserve.result import Result
from icdserve.rules.code_attributes import CodeAttributeTable, RuleTables
from icdserve.rules.selector import Selector
from icdserve.scoring.forest import Forest
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import Vocabulary, WordStemmer
from icdserve.utils.jit import as_readonly_array
from icdserve_training.pretrained import sources
from icdserve_training.pretrained.augmentation import (
    Name,
    generate_list,
    generate_statements,
    replace_names,
    vary_layout,
)
from icdserve_training.pretrained.forests import (
    Rows,
    TaggedNote,
    concatenate_rows,
    fit_forest,
    tabulate_assignments,
    tabulate_mentions,
)
from icdserve_training.pretrained.labelled_notes import FOLD_COUNT, LabelledNote
from icdserve_training.pretrained.names import NamePools, list_labelled_phrases, separate_names
from icdserve_training.pretrained.span_encoder import train_span_encoder
from icdserve_training.pretrained.tagger_training import ARCHITECTURE, train_tagger

type ValidationResults = list[tuple[LabelledNote, Result]]
"""Each whole training note, with the result of a model that never saw its fold."""

_ENCODER_EPOCHS = 4
_ENCODER_LEARNING_RATE = 0.3
_TAGGER_EPOCHS = 14
_MIN_WORD_COUNT = 3
_GENERATED_LISTS = 700
"""In each epoch of the tagger, and in each fold of the mention forest."""
_LIST_LENGTHS = (1, 1, 1, 2, 3, 6)


class _Fold(NamedTuple):
    number: int
    model: Model
    """Knows nothing of the fold's notes."""
    notes: list[TaggedNote]
    case_reports: list[TaggedNote]
    """Only the claim forest learns from them."""


class Pipeline:
    """Trains on those of the labelled `notes` that are not held out."""

    def __init__(
        self,
        language: str,
        notes: Sequence[LabelledNote],
        data_directory: Path,
        work_directory: Path,
    ) -> None:
        self._language, self._work_directory = language, work_directory
        work_directory.mkdir(parents=True, exist_ok=True)
        self._notes = [note for note in notes if not note.is_held_out and note.text.strip()]
        self._codes = sources.read_code_set(language, data_directory)
        self._pools = NamePools(self._codes, language, data_directory)
        is_english = language == "en"
        self._case_reports = list(
            sources.read_case_reports(self._codes, data_directory) if is_english else ()
        )
        artifacts = build_artifacts(self._codes, language)
        artifacts.name_terms = compute_name_terms(artifacts.names, artifacts.scorer.vocabulary)
        self._table = CodeAttributeTable(
            cast(RuleTables, artifacts.rules), artifacts.codes, artifacts.names
        )
        self._base_model = Model(artifacts, language, "0")

    def train_weights(self) -> tuple[Pretrained, ValidationResults]:
        """Return the weights, and their cross-validated results."""
        folds = [self._tag_fold(number) for number in range(FOLD_COUNT)]
        rows = [
            concatenate_rows(
                tabulate_mentions(fold.model, self._table, note) for note in fold.notes
            )
            for fold in folds
        ]
        folds = [
            fold._replace(
                model=_update_model(
                    fold.model, mention_forest=_fit_mention_forest(rows, fold.number)
                )
            )
            for fold in folds
        ]
        selector, results = _fit_selector(folds)
        phrases = list_labelled_phrases(self._notes, self._table, self._encoder)
        mention_forest = _fit_mention_forest(rows, None)
        return Pretrained(
            self._get_tagger(None), self._encoder, phrases, mention_forest, selector
        ), results

    def train_without_backbone(self) -> Model:
        """Return a model with no tagger and no phrase index, whose selector is fitted for that."""
        model = self._base_model
        folds = [
            self._create_fold(
                number, [note for note in self._notes if note.fold == number], model, None
            )
            for number in range(FOLD_COUNT)
        ]
        return _update_model(model, selector=_fit_selector(folds)[0])

    @cached_property
    def _encoder(self) -> SpanEncoder:
        path = self._work_directory / "encoder.safetensors"
        if not path.exists():
            names = self._pools.list_encoder_names()
            encoder = train_span_encoder(*names, _ENCODER_EPOCHS, _ENCODER_LEARNING_RATE)
            write_weights(path, encoder._asdict(), {})
        arrays, _ = read_weights(path)
        return SpanEncoder(**{name: as_readonly_array(each) for name, each in arrays.items()})

    def _get_tagger(self, omitted_fold: int | None) -> Tagger:
        """Return the tagger of the notes outside `omitted_fold`, training it if necessary."""
        name = "all" if omitted_fold is None else omitted_fold
        path = self._work_directory / f"tagger-{name}.safetensors"
        if not path.exists():
            notes, names = separate_names(
                [note for note in self._notes if note.fold != omitted_fold]
            )
            pools = [pool for pool in (names, self._pools.listed, self._pools.ontology) if pool]
            random = Random(0)

            def generate_epoch() -> Iterator[LabelledNote]:
                for note in notes:
                    fraction = random.choice((0, 0.5))
                    yield vary_layout(
                        replace_names(note, random.choice(pools), fraction, random), random
                    )
                yield from self._generate_lists(pools, random)
                for _ in range(_GENERATED_LISTS // 2):
                    yield generate_statements(random.choice(pools), self._language, random)

            model = self._create_tagger_model(_list_vocabulary(notes, self._language))
            train_tagger(model, self._table, generate_epoch, _TAGGER_EPOCHS).save(path)
        return Tagger.load(path)

    def _tag_fold(self, number: int) -> _Fold:
        """Run the tagger that never saw fold `number` on its notes, and on generated lists."""
        tagger = self._get_tagger(number)
        others = (note for note in self._notes if note.fold != number)
        labelled_phrases = list_labelled_phrases(others, self._table, self._encoder)
        phrases = add_labelled_phrases(self._pools.phrases, labelled_phrases, self._codes)
        index = index_phrases(phrases, self._base_model.codes, self._encoder)
        model = _update_model(self._create_tagger_model(tagger.embedded), index=index)
        notes, names = separate_names([note for note in self._notes if note.fold == number])
        pools = [pool for pool in (names, self._pools.listed, self._pools.unfamiliar) if pool]
        notes += self._generate_lists(pools, Random(number + 1))
        engine = OnnxEngine(build_tagger_graph(tagger, model.codes, 0))
        return self._create_fold(number, notes, model, engine)

    def _create_fold(
        self, number: int, notes: list[LabelledNote], model: Model, engine: OnnxEngine | None
    ) -> _Fold:
        case_reports = [note for note in self._case_reports if note.fold == number]
        return _Fold(
            number, model, *(_tag_notes(each, model, engine) for each in (notes, case_reports))
        )

    def _create_tagger_model(self, embedded: list[str]) -> Model:
        """Return the model that computes the inputs of a tagger with the words `embedded`."""
        model = self._base_model
        vocabulary = Vocabulary(self._language, model.artifacts.scorer.vocabulary.terms, embedded)
        return _update_model(
            model,
            manifest=model.manifest.model_copy(update={"backbone": ARCHITECTURE}),
            scorer=replace(model.artifacts.scorer, vocabulary=vocabulary),
        )

    def _generate_lists(self, pools: list[list[Name]], random: Random) -> Iterator[LabelledNote]:
        for _ in range(_GENERATED_LISTS):
            length = random.choice(_LIST_LENGTHS)
            names = [random.choice(random.choice(pools)) for _ in range(length)]
            yield generate_list(names, self._language, random)


def _update_model(model: Model, **artifact_fields: Any) -> Model:
    return Model(replace(model.artifacts, **artifact_fields), model.ref.name, model.ref.version)


def _list_vocabulary(notes: list[LabelledNote], language: str) -> list[str]:
    stem = WordStemmer(language)
    counts = Counter(stem(word) for note in notes for word in tokenize([note.text]).get_words())
    return sorted(word for word, count in counts.items() if count >= _MIN_WORD_COUNT)


def _tag_notes(
    notes: list[LabelledNote], model: Model, engine: OnnxEngine | None
) -> list[TaggedNote]:
    tagged = []
    for note in notes:
        preprocessed = model.preprocess(
            Note.of(note.text), Options(note.setting), check_language=False
        )
        batches = (engine.run(stack_windows([each])) for each in preprocessed.windows if engine)
        if preprocessed.scored:
            tagged.append(
                TaggedNote(note, preprocessed, [unstack_outputs(each)[0] for each in batches])
            )
    return tagged


def _fit_mention_forest(rows: list[Rows], omitted_fold: int | None) -> Forest:
    return fit_forest(
        _omit_fold(rows, omitted_fold), tree_count=150, leaf_count=32, learning_rate=0.08
    )


def _fit_selector(folds: list[_Fold]) -> tuple[Selector, ValidationResults]:
    """Return the selector of all `folds`, and the results of those fitted without each."""
    claim_rows, principal_rows = [], []
    for fold in folds:
        pairs = [
            tabulate_assignments(fold.model, note) for note in fold.notes if note.labelled.is_whole
        ]
        case_pairs = [tabulate_assignments(fold.model, note) for note in fold.case_reports]
        claim_rows.append(concatenate_rows(claim for claim, _ in pairs + case_pairs))
        principal_rows.append(concatenate_rows(principal for _, principal in pairs))

    def fit_without(fold_number: int | None) -> Selector:
        return Selector(
            fit_forest(
                _omit_fold(claim_rows, fold_number),
                tree_count=200,
                leaf_count=16,
                learning_rate=0.04,
            ),
            fit_forest(_omit_fold(principal_rows, fold_number), tree_count=80, leaf_count=12),
        )

    results = []
    for fold in folds:
        model = _update_model(fold.model, selector=fit_without(fold.number))
        for labelled, preprocessed, outputs in fold.notes:
            if labelled.is_whole:
                results.append((labelled, model.postprocess(preprocessed, outputs)))
    return fit_without(None), results


def _omit_fold(rows: list[Rows], fold_number: int | None) -> Rows:
    return concatenate_rows(each for number, each in enumerate(rows) if number != fold_number)
