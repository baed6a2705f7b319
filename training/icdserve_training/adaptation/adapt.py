"""Adapt a model that has coding rules, and keep its rules and its backbone.

1. Code the notes, and learn the replacements, and phrases for the labels that were not found.
2. Code them again with those phrases, and fit a correction of the claim logits.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress
from scipy.special import expit

from icdserve.backbone.engine import OnnxEngine
from icdserve.building.builder import build_version
from icdserve.building.builtin import get_builtin_model_directory
from icdserve.building.rule_tables import load_word_classes
from icdserve.code_set import Synonym
from icdserve.matching.lexicon import Source
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.matching.resources import load_rewrites
from icdserve.model.artifacts import ModelArtifacts, build_graph
from icdserve.model.manifest import FORMAT
from icdserve.model.model import Model
from icdserve.rules.adaptation import IDENTITY_WEIGHTS, Adaptation
from icdserve.rules.guidelines import local_conventions
from icdserve.rules.selection_features import compute_selection_features
from icdserve.rules.selector import MIN_CLAIM_LOGIT
from icdserve.utils.jit import Array
from icdserve_training.adaptation.card import AdaptationSummary, render_adapted_card
from icdserve_training.adaptation.correction import Samples, compute_logits, fit_correction
from icdserve_training.adaptation.lexicon import add_user_phrases, list_user_phrases
from icdserve_training.adaptation.observations import Observation, observe_notes
from icdserve_training.adaptation.phrases import PhraseLearner
from icdserve_training.adaptation.replacements import learn_replacements
from icdserve_training.corpora import Corpus, load_corpus
from icdserve_training.corpora.validation import validate_corpus
from icdserve_training.corpora.views import ExampleView, hash_to_unit_interval, sample_notes
from icdserve_training.recipe import Recipe, load_recipe
from icdserve_training.run_directory import ModelWeights, read_start_model

_MAX_CALIBRATION_GAP = 0.1
"""Between the mean probability of the accepted codes and their precision."""
_UNUSED_NGRAM_KEYS = ("scoring", "word_lists", "word_penalty")

log = logging.getLogger(__name__)


def adapt_model(
    recipe: Recipe, data: Path, work_directory: Path, start: ModelWeights | None, progress: Progress
) -> ModelWeights:
    """Return the model `start`, or that of the corpus's table, adapted to the notes at `data`."""
    _warn_of_unused_keys(recipe)
    task = progress.add_task("Reading the corpus", total=None)
    corpus = load_corpus(recipe.data, data, work_directory)
    validate_corpus(corpus)
    progress.update(task, description="Building the initial model")
    normalizer = PhraseNormalizer(corpus.language, load_rewrites(corpus.language))
    initial, backbone = _build_initial_model(recipe, corpus, start, normalizer)
    initial.manifest = initial.manifest.model_copy(
        update={"format": FORMAT, "digest": 0, "backbone": backbone and backbone.architecture}
    )
    engine = OnnxEngine(build_graph(initial, backbone, 0, "float32")) if backbone else None
    previous = initial.adaptation or Adaptation()
    examples = ExampleView(
        corpus.train, indices=sample_notes(corpus.train, recipe.ngrams.most_tokens)
    )
    progress.update(task, description="Coding the notes", total=2 * len(examples) + 1)

    def observe_all(artifacts: ModelArtifacts) -> Iterator[Observation]:
        model = Model(artifacts, "", "")
        for observation in observe_notes(model, engine, examples, recipe.data.setting):
            yield observation
            progress.advance(task)

    learner, claims = PhraseLearner(normalizer, load_word_classes(normalizer)), []

    def record_words(observations: Iterable[Observation]) -> Iterator[Observation]:
        for observation in observations:
            learner.add_note(observation)
            coded = [
                each.attributes
                for code, each in observation.state.coded.items()
                if observation.is_reviewed(code)
            ]
            claims.append((coded, observation.example.codes))
            yield observation

    initial_samples, label_count = _tabulate_samples(
        record_words(observe_all(initial)), recipe, previous.replacements, set()
    )
    replacements = learn_replacements(claims, previous.replacements)
    phrases = learner.learn_phrases(recipe.ngrams.mined, replacements)
    artifacts = add_user_phrases(initial, normalizer, {each.phrase: each.code for each in phrases})
    # A phrase always finds its code in the only note that it came from, which proves nothing.
    leaked = {(each.note_ids[0], each.code) for each in phrases if len(each.note_ids) == 1}
    samples, _ = _tabulate_samples(observe_all(artifacts), recipe, replacements, leaked)

    progress.update(task, description="Fitting the correction")
    adaptation, logits = fit_correction(samples, previous, recipe.ngrams, recipe.seed)
    summary = AdaptationSummary(
        len(examples),
        len(phrases),
        _score_samples(initial_samples, compute_logits(previous, initial_samples), label_count)[0],
        *_score_samples(samples, logits, label_count),
    )
    is_mostly_lists = 2 * samples.is_list.sum() > len(logits)
    weights = adaptation.list_weights if is_mostly_lists else adaptation.note_weights
    is_fitted = initial.is_calibrated or tuple(weights) != IDENTITY_WEIGHTS
    is_confirmed = abs(summary.mean_probability - summary.precision) <= _MAX_CALIBRATION_GAP
    adaptation = replace(
        adaptation, replacements=replacements, is_calibrated=is_fitted and is_confirmed
    )
    artifacts = replace(artifacts, adaptation=adaptation)
    artifacts.card = render_adapted_card(artifacts, initial, summary, corpus.sources)
    progress.update(task, description="Adapted", completed=2 * len(examples) + 1)
    return artifacts, backbone


def _warn_of_unused_keys(recipe: Recipe) -> None:
    default = load_recipe("notes")
    keys = [
        f"ngrams.{key}"
        for key in _UNUSED_NGRAM_KEYS
        if getattr(recipe.ngrams, key) != getattr(default.ngrams, key)
    ]
    keys += ["network"] * (recipe.network not in (None, default.network))
    keys += [
        f"training.{k}" for k, value in recipe.training if value != getattr(default.training, k)
    ]
    if keys:
        log.warning(
            "Adaptation does not use %s. To train a model from scratch, without the coding "
            "rules, add --set 'ngrams.head=\"trees\"'.",
            ", ".join(keys),
        )


def _build_initial_model(
    recipe: Recipe, corpus: Corpus, start: ModelWeights | None, normalizer: PhraseNormalizer
) -> ModelWeights:
    """Return `start` if it has the corpus's codes; else the table's model, with what it learned."""
    codes = {entry.code for entry in corpus.codes.entries if entry.billable}
    if start and codes <= set(start[0].codes):
        artifacts, backbone = start
    else:
        settings = recipe.data
        is_default_table = settings.corpus == "notes" and not (
            settings.codes or settings.commonest or settings.seen_only
        )
        artifacts, backbone = (
            read_start_model(get_builtin_model_directory())
            if is_default_table
            else build_version(corpus.codes, corpus.language, _list_index_synonyms(corpus))
        )
        if start:
            artifacts = add_user_phrases(artifacts, normalizer, list_user_phrases(start[0]))
            artifacts = replace(artifacts, adaptation=_keep_conventions(start[0].adaptation, codes))
            artifacts.card = start[0].card
    if recipe.network is None and backbone is not None:
        # These were fitted to the backbone's outputs.
        adaptation = _keep_conventions(artifacts.adaptation, codes)
        return replace(artifacts, mention_forest=None, selector=None, adaptation=adaptation), None
    return artifacts, backbone


def _list_index_synonyms(corpus: Corpus) -> list[tuple[Synonym, Source]]:
    return [(synonym, Source.INDEX) for synonym in corpus.synonyms]


def _keep_conventions(adaptation: Adaptation | None, codes: set[str]) -> Adaptation | None:
    """Return the parts of `adaptation` that hold for any model of `codes`."""
    return adaptation and Adaptation(
        code_offsets=adaptation.code_offsets,
        category_offsets=adaptation.category_offsets,
        replacements={old: new for old, new in adaptation.replacements.items() if new in codes},
    )


def _tabulate_samples(
    observations: Iterable[Observation],
    recipe: Recipe,
    replacements: dict[str, str],
    omitted: set[tuple[str, str]],
) -> tuple[Samples, int]:
    """Return the samples without the `omitted` (note id, code) pairs, and the label count."""
    parts, label_count = [], 0
    for index, observation in enumerate(observations):
        example, state, document, assignments, states = observation
        codes = [each.code for each in assignments]
        fold = int(hash_to_unit_interval(example, "fold") * recipe.ngrams.folds)
        samples = Samples(
            np.full(len(codes), index),
            np.full(len(codes), fold),
            np.array(codes, str),
            np.full(len(codes), document.is_diagnosis_list),
            local_conventions.compute_inputs(state, assignments, states),
            compute_selection_features(assignments, states, document),
            np.array([replacements.get(code, code) in example.codes for code in codes], bool),
        )
        is_kept = [
            observation.is_reviewed(code) and (example.note.id, code) not in omitted
            for code in codes
        ]
        parts.append(samples.select(np.array(is_kept, bool)))
        label_count += len(example.codes)
    return Samples(*map(np.concatenate, zip(*parts, strict=True))), label_count


def _score_samples(samples: Samples, logits: Array, label_count: int) -> tuple[float, float, float]:
    """Return the micro F1, and the precision and mean probability of the accepted `samples`."""
    is_accepted = logits >= MIN_CLAIM_LOGIT
    accepted_count = max(int(is_accepted.sum()), 1)
    # Two samples of a note may stand for one label, by a replacement.
    correct_count = min(int(samples.targets[is_accepted].sum()), label_count)
    return (
        2 * correct_count / (accepted_count + label_count),
        correct_count / accepted_count,
        float(expit(logits[is_accepted]).sum()) / accepted_count,
    )
