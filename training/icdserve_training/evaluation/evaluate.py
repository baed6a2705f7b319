"""Score a model on labelled notes, through the same calls that serve it."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from icdserve.code_set import ICD9CM, normalize_code
from icdserve.coder import Coder
from icdserve.errors import InputError, ModelError
from icdserve.note import MAX_TOP, Options, Setting
from icdserve.result import ModelRef, Result
from icdserve_training.corpora import Corpus, DataSettings, Example, load_corpus
from icdserve_training.corpora.chip import normalize_name
from icdserve_training.corpora.notes import list_labelled_files, read_labelled_notes
from icdserve_training.corpora.views import count_codes
from icdserve_training.evaluation.metrics import (
    METRIC_TITLES,
    Floats,
    NotePrediction,
    SplitScores,
    compute_interval,
)
from icdserve_training.recipe import load_recipe
from icdserve_training.run_directory import RunDirectory

if TYPE_CHECKING:
    from icdserve.client import Client

BENCHMARKS = {
    "codiesp-es": DataSettings(corpus="codiesp", language="es"),
    "codiesp-en": DataSettings(corpus="codiesp", language="en", index=False),
    "chip-cdn": DataSettings(corpus="chip-cdn"),
}
_BATCH_SIZE = 16
_LOWER_IS_BETTER = ("ece",)


@dataclass
class Split:
    """The labelled notes to evaluate on."""

    title: str
    examples: Sequence[Example]
    trained: Counter[str] | None = None
    """How many training notes have each code, where that is known."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Names by code. If empty, the labels are user input and take the model's formatting."""
    by_name: bool = False
    """Whether two codes with the same name count as the same label."""

    @classmethod
    def from_corpus(cls, title: str, corpus: Corpus, by_name: bool = False) -> Split:
        """Return the dev split of `corpus`, named `title`."""
        if not corpus.dev:
            raise InputError(f"{title} has no dev notes to report.")
        names = {entry.code: entry.name for entry in corpus.codes.entries}
        return cls(f"{title}, dev", corpus.dev, count_codes(corpus.train), names, by_name)


@dataclass
class Evaluation:
    """A model's predictions and scores on a split, with their bootstrap `samples`."""

    split: Split
    model: ModelRef
    predictions: list[NotePrediction]
    scores: SplitScores
    samples: dict[str, Floats]
    names: dict[str, str]
    trained: Counter[str] | None
    """The split's counts, with codes formatted as in `predictions`."""
    warnings: list[str]

    @property
    def title(self) -> str:
        """The model's name and version."""
        return f"{self.model.name} version {self.model.version}"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `icdserve evaluate --json` prints."""
        return {
            "model": {"name": self.model.name, "version": self.model.version},
            "split": self.split.title,
            "notes": len(self.scores),
            "warnings": self.warnings,
            "metrics": {
                name: {"value": value, "interval": compute_interval(self.samples[name])}
                for name, value in self.scores.compute_metrics().items()
            },
        }


class MetricChange(NamedTuple):
    """A metric's difference from the baseline, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None


def load_corpus_settings(name: str) -> DataSettings:
    """Return the data settings of `name`: a benchmark, a run directory or a recipe."""
    if name in BENCHMARKS:
        return BENCHMARKS[name]
    if Path(name, "recipe.json").is_file():
        return RunDirectory(Path(name)).read_recipe().data
    return load_recipe(name).data


def load_corpus_split(name: str, data: Path, work_directory: Path) -> Split:
    """Return the dev split of the benchmark, run or recipe `name`, read from `data`."""
    settings = load_corpus_settings(name).model_copy(update={"index": False})
    corpus = load_corpus(settings, data, work_directory)
    return Split.from_corpus(Path(name).stem, corpus, by_name=settings.corpus == "chip-cdn")


def load_file_split(
    path: Path, train: Path | None, settings: DataSettings, work_directory: Path
) -> Split:
    """Return all the notes at `path`. A code that the model lacks counts as a miss.

    `train` is the training notes' path, for code frequencies.
    """

    def read_examples(path: Path) -> Sequence[Example]:
        return read_labelled_notes(list_labelled_files(path), settings, None, work_directory)[0]

    examples = read_examples(path)
    if not any(example.codes for example in examples):
        raise InputError(f"No note in {path} has a code.")
    return Split(path.name, examples, count_codes(read_examples(train)) if train else None)


def evaluate_model(
    coder: Coder | Client,
    split: Split,
    setting: Setting | None = None,
    resamples: int = 1000,
    advance: Callable[[int], None] = lambda notes: None,
) -> Evaluation:
    """Code the notes of `split` with `coder`, and score them with `resamples` bootstrap samples.

    `setting` is that of the notes that state none. `advance` is called with the size of
    each finished batch.
    """
    code_by_name = {name: code for code, name in split.names.items() if split.by_name}
    predictions, names, models, errors = [], {}, set[ModelRef](), Counter[str]()
    for start in range(0, len(split.examples), _BATCH_SIZE):
        batch = list(split.examples[start : start + _BATCH_SIZE])
        results = _code_examples(coder, batch, setting)
        for example, result in zip(batch, results, strict=True):
            for code in (*result.codes, *result.candidates):
                code.code = sys.intern(code_by_name.get(normalize_name(code.name), code.code))
                names[code.code] = code.name
            predictions.append(NotePrediction.from_result(example, result))
            if result.error or result.model is None:
                errors[result.error] += 1
            else:
                models.add(result.model)
        advance(len(batch))
    if not models:
        raise InputError(f"No note could be coded: {errors.most_common(1)[0][0]}")
    if len(models) > 1:
        raise ModelError("The server changed its model while it was being scored. Run again.")
    model = models.pop()
    outputs: Collection[str] | int
    if isinstance(coder, Coder):
        outputs = coder.model.codes
        names = dict(zip(coder.model.codes, coder.model.names, strict=True)) | names
    else:
        outputs = next(each.code_count for each in coder.models() if each.model.name == model.name)
    trained = split.trained
    if not split.names:
        formatter = _CodeFormatter(names, model.system)
        predictions = [formatter.format_prediction(prediction) for prediction in predictions]
        trained = trained and formatter.format_counts(trained)
    scores = SplitScores(predictions, outputs, trained)
    samples = scores.resample(resamples)
    names = dict(split.names) | names
    warnings = []
    if errors:
        reason = errors.most_common(1)[0][0]
        warnings.append(f"Refused notes, whose codes are misses: {errors.total():,}. {reason}")
    if not isinstance(outputs, int) and not split.by_name:
        known = set(outputs)
        if missing_count := sum(len(prediction.gold - known) for prediction in predictions):
            total = int(scores.gold.sum())
            warnings.append(
                f"Gold codes that the model cannot output: {missing_count:,} of {total:,}."
            )
    return Evaluation(split, model, predictions, scores, samples, names, trained, warnings)


def _code_examples(
    coder: Coder | Client, examples: Sequence[Example], default_setting: Setting | None
) -> Iterator[Result]:
    for setting, group in groupby(examples, lambda example: example.setting or default_setting):
        # `top` also truncates accepted codes; the maximum keeps them all and gives MAP its ranking.
        yield from coder.code_batch([example.note for example in group], Options(setting, MAX_TOP))


def compute_changes(model: Evaluation, baseline: Evaluation) -> dict[str, MetricChange]:
    """Return each metric of `model` minus that of `baseline`, with a paired bootstrap interval."""
    baseline_metrics = baseline.scores.compute_metrics()
    return {
        name: MetricChange(
            value - baseline_metrics[name],
            compute_interval(model.samples[name] - baseline.samples[name]),
        )
        for name, value in model.scores.compute_metrics().items()
        if name in baseline_metrics
    }


def check_gates(gates: Iterable[str], measured: Collection[str] = METRIC_TITLES) -> None:
    """Raise InputError if any of `gates` is not among the `measured` metrics."""
    for gate in gates:
        if gate not in measured:
            raise InputError(f"These notes give no {gate}. Gate on one of: {', '.join(measured)}.")


def find_regressions(
    metric_changes: Mapping[str, MetricChange], gates: Sequence[str], tolerance: float
) -> list[str]:
    """Return the `gates` that worsened by more than `tolerance`.

    A significance test is not used, since it would pass any model on few notes.
    """
    check_gates(gates, metric_changes)
    losses = {
        gate: metric_changes[gate].value
        if gate in _LOWER_IS_BETTER
        else -metric_changes[gate].value
        for gate in gates
    }
    return [gate for gate, loss in losses.items() if loss > tolerance]


def format_metric_rows(model: Evaluation, baseline: Evaluation | None) -> list[list[str]]:
    """Return the table of metrics, header row first, with columns for any `baseline`."""
    metric_changes = compute_changes(model, baseline) if baseline else {}
    baseline_metrics = baseline.scores.compute_metrics() if baseline else {}
    baseline_columns = ["baseline", "change", "95% interval"] if baseline else []
    rows = [["metric", "value", "95% interval", *baseline_columns]]
    for name, value in model.scores.compute_metrics().items():
        rows.append(
            [
                METRIC_TITLES[name],
                f"{value:.3f}",
                format_interval(compute_interval(model.samples[name])),
            ]
        )
        if change := metric_changes.get(name):
            rows[-1] += [f"{baseline_metrics[name]:.3f}", f"{change.value:+.3f}"]
            rows[-1].append(format_interval(change.interval, "+"))
        elif baseline:
            rows[-1] += [""] * len(baseline_columns)
    return rows


def format_interval(bounds: Sequence[float] | None, sign: str = "") -> str:
    """Format `bounds` as "low to high", or "" for None. `sign` is a format-spec sign."""
    return f"{bounds[0]:{sign}.3f} to {bounds[1]:{sign}.3f}" if bounds else ""


class _CodeFormatter:
    """Formats `e119` as the model does or, if it is not among `codes`, as E11.9."""

    def __init__(self, codes: Collection[str], system: str) -> None:
        self._codes, self._system = codes, system
        self._by_key = {normalize_code(code): code for code in codes}

    def __call__(self, code: str) -> str:
        key = normalize_code(code)
        if code in self._codes or key in self._by_key:
            return code if code in self._codes else self._by_key[key]
        if not (self._system and re.fullmatch(r"[A-Z]?\d[\dA-Z+]+", key)):
            return code
        length = 4 if self._system == ICD9CM and key[0] == "E" else 3
        return f"{key[:length]}.{key[length:]}".rstrip(".")

    def format_prediction(self, prediction: NotePrediction) -> NotePrediction:
        spans = tuple(span._replace(code=self(span.code)) for span in prediction.gold_spans)
        return replace(prediction, gold=frozenset(map(self, prediction.gold)), gold_spans=spans)

    def format_counts(self, counts: Counter[str]) -> Counter[str]:
        formatted = Counter[str]()
        for code, count in counts.items():
            formatted[self(code)] += count
        return formatted
