"""Train and score every published model on one corpus, resuming after an interruption."""

import hashlib
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from icdserve.coder import Coder
from icdserve.errors import IcdserveError, InputError
from icdserve.utils.cpu_count import count_usable_cpus
from icdserve_training.baselines.svm import SvmKind, fit_and_rank
from icdserve_training.corpora import DataSettings, load_corpus
from icdserve_training.corpora.mesh import list_mesh_files
from icdserve_training.corpora.notes import compute_notes_digest
from icdserve_training.evaluation.evaluate import Split, evaluate_model
from icdserve_training.evaluation.metrics import SplitScores
from icdserve_training.recipe import Recipe, load_recipe
from icdserve_training.run_directory import RunDirectory
from icdserve_training.train import train

ExportFunction = Callable[[Path, Path], object]
"""Exports a run to a model directory. It is injected, since training does not import export."""

MESH_PERCENTAGES = (1, 10, 50, 75, 100)
SVMS: dict[str, SvmKind] = {"flat-svm": "flat", "hierarchy-svm": "hierarchy"}
PAPER_RECIPES = ("caml", "dilated", "ngram", "dcanm", "sequential", "multiscale")
TRANSFER_BASE = "multiscale"
TRANSFERS = {f"frozen-{percentage}": percentage for percentage in MESH_PERCENTAGES} | {
    "fine-tuned-100": 100
}
MODELS = (*SVMS, *PAPER_RECIPES, *TRANSFERS)
RESAMPLES = 1000
RESAMPLED_METRICS = ("micro_f1", "map")
_RESULT, _LOG = "result.json", "log.txt"


@dataclass(frozen=True)
class Task:
    """One model to train and score, with the pretraining task that it starts from."""

    name: str
    recipe: Recipe
    """An SVM reads only its data and seed."""
    data: Path
    pretraining: Task | None = None

    @property
    def top_code_count(self) -> int | None:
        """The number of most frequent codes that the task keeps, or None for all."""
        return self.recipe.data.commonest

    @cached_property
    def key(self) -> str:
        """The task's directory name, which includes a digest of its settings and notes."""
        settings = self.recipe.model_dump_json() + compute_notes_digest(self.recipe.data, self.data)
        settings += self.pretraining.key if self.pretraining else ""
        digest = hashlib.sha256(settings.encode()).hexdigest()[:8]
        return f"{self.name}.{self.top_code_count or 'all'}.{digest}"

    def get_run(self, output_directory: Path) -> RunDirectory:
        """Return the task's training run under `output_directory`."""
        return RunDirectory(output_directory / self.key / "run")

    def read_result(self, output_directory: Path) -> dict[str, Any] | None:
        """Return the task's scores under `output_directory`, or None if it has not finished."""
        path = output_directory / self.key / _RESULT
        return json.loads(path.read_bytes()) if path.exists() else None


def plan_tasks(
    corpus: DataSettings,
    data: Path,
    mesh: Path,
    models: Collection[str] = (),
    sizes: Sequence[int | None] = (None, 50),
    overrides: dict[str, Any] | None = None,
) -> list[Task]:
    """Return a task for each of `models` at each code-set size in `sizes`.

    A name outside `MODELS` is a user's recipe. `overrides` apply to every recipe.
    """
    if corpus.with_dev:
        raise InputError("A recipe that trains on dev too leaves nothing to compare on.")
    english = corpus.language == "en" and corpus.corpus != "chip-cdn"
    names = list(dict.fromkeys(models or (m for m in MODELS if english or m not in TRANSFERS)))
    if TRANSFERS.keys() & set(names):
        if not english:
            raise InputError("MeSH abstracts are English, so transfer needs an English corpus.")
        names += [TRANSFER_BASE] * (TRANSFER_BASE not in names)

    def create_task(name: str, size: int | None) -> Task:
        recipe = load_recipe(TRANSFER_BASE if name in (*SVMS, *TRANSFERS) else name, overrides)
        # The papers' models know the training labels alone, and no synonyms.
        as_published = {"seen_only": True, "index": False} if name in MODELS else {}
        settings = corpus.model_copy(update={"commonest": size, "index": True} | as_published)
        if name in SVMS:
            return Task(name, Recipe(seed=recipe.seed, data=settings), data)
        recipe = recipe.model_copy(update={"data": settings})
        if name not in TRANSFERS:
            return Task(Path(name).stem, recipe, data)
        source = load_recipe("mesh", overrides)
        abstracts = source.data.model_copy(update={"share": TRANSFERS[name] / 100})
        source = source.model_copy(update={"data": abstracts})
        training = recipe.training.model_copy(update={"freeze_shared": name.startswith("frozen")})
        recipe = recipe.model_copy(update={"training": training})
        return Task(name, recipe, data, Task(f"mesh-{TRANSFERS[name]}", source, mesh))

    return [create_task(name, size) for size in sizes for name in names]


def run_tasks(
    tasks: Sequence[Task], output_directory: Path, export: ExportFunction, jobs: int
) -> Iterator[str]:
    """Run the unfinished `tasks` in up to `jobs` processes, yielding a status line for each."""
    unfinished = [task for task in tasks if task.read_result(output_directory) is None]
    sources = {task.pretraining.key: task.pretraining for task in unfinished if task.pretraining}
    untrained = [
        task for task in sources.values() if not task.get_run(output_directory).result.exists()
    ]
    # The longest pretraining first, since others wait for it.
    waiting = sorted(untrained, key=lambda task: -task.recipe.data.share) + unfinished
    for task in untrained:
        list_mesh_files(task.data)  # Reports missing abstracts before any task starts.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, str(max(1, count_usable_cpus() // jobs)))
    context = multiprocessing.get_context("forkserver")
    # Imported once for all tasks. Each optimizer would spend seconds importing torch._dynamo.
    context.set_forkserver_preload([__name__, export.__module__, "torch._dynamo"])
    running: dict[int, tuple[Task, Any, float]] = {}

    def is_ready(task: Task) -> bool:
        return not task.pretraining or task.pretraining.get_run(output_directory).result.exists()

    try:
        while True:
            for task in list(filter(is_ready, waiting))[: jobs - len(running)]:
                waiting.remove(task)
                process = context.Process(target=_run_task, args=(task, output_directory, export))
                process.start()
                running[process.sentinel] = task, process, time.monotonic()
            if not running:
                break
            for sentinel in wait(list(running)):
                task, process, started = running.pop(sentinel)  # type: ignore[arg-type]
                process.join()
                if process.exitcode:
                    log_path = output_directory / task.key / _LOG
                    yield f"{task.key} failed ({process.exitcode}): see {log_path}"
                else:
                    yield f"{task.key} took {time.monotonic() - started:,.0f} s"
    finally:
        for _, process, _ in running.values():
            process.terminate()
            process.join()


def _run_task(task: Task, output_directory: Path, export: ExportFunction) -> None:
    directory = output_directory / task.key
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / _LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        if task.name not in SVMS and not task.get_run(output_directory).result.exists():
            _train_task(task, output_directory)
        if task.recipe.data.corpus != "mesh":
            _write_result(_score_task(task, directory, export), directory)
    except IcdserveError as error:
        sys.exit(str(error))


def _train_task(task: Task, output_directory: Path) -> None:
    recipe = task.recipe
    if task.pretraining:
        recipe = recipe.model_copy(
            update={"start_from": task.pretraining.get_run(output_directory).directory}
        )
    train(recipe, task.data, task.get_run(output_directory).directory)


def _score_task(task: Task, directory: Path, export: ExportFunction) -> SplitScores:
    settings = task.recipe.data.model_copy(update={"index": False})
    corpus = load_corpus(settings, task.data, directory)
    split = Split.from_corpus(settings.corpus, corpus)
    if task.name in SVMS:
        predictions = fit_and_rank(corpus, SVMS[task.name], task.recipe.seed)
        return SplitScores(predictions, corpus.codes.by_code, split.trained)
    export(directory / "run", directory / "model")
    return evaluate_model(Coder.load(directory / "model"), split, resamples=0).scores


def _write_result(scores: SplitScores, directory: Path) -> None:
    samples = scores.resample(RESAMPLES)
    result = {
        "notes": len(scores),
        "metrics": scores.compute_metrics(),
        "samples": {name: samples[name].round(5).tolist() for name in RESAMPLED_METRICS},
    }
    staging_path = directory / f"{_RESULT}.part"
    staging_path.write_text(json.dumps(result))
    staging_path.replace(directory / _RESULT)
