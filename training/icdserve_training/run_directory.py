"""Manage a training run's directory: its lock, recipe and result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from icdserve.backbone.tagger import Tagger
from icdserve.backbone.weights import Backbone
from icdserve.errors import InputError
from icdserve.model import repository
from icdserve.model.artifacts import ModelArtifacts, read_backbone, read_version
from icdserve.utils.permissions import revoke_other_access
from icdserve_training.corpora.notes import compute_notes_digest
from icdserve_training.recipe import Recipe

_LOCK_FILE = ".lock"

type ModelWeights = tuple[ModelArtifacts, Backbone | Tagger | None]


@dataclass(frozen=True)
class RunDirectory:
    """The directory of one training run.

    recipe.json   the recipe, with every default filled in
    notes.sha256  the digests of a user's own files, so that a run cannot resume on other data
    work/         intermediate files and checkpoints; removed at the end, since it encodes the notes
    result/       a model version's files without the graph; created by an atomic rename
    """

    directory: Path

    @property
    def work(self) -> Path:
        """The directory of intermediate files."""
        return self.directory / "work"

    @property
    def result(self) -> Path:
        """The directory of the trained model."""
        return self.directory / "result"

    def read_recipe(self) -> Recipe:
        """Return the recipe stored in `recipe.json`."""
        path = self.directory / "recipe.json"
        try:
            return Recipe.model_validate_json(path.read_bytes())
        except ValueError:
            raise InputError(f"{path} is not a training run's recipe.") from None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the directory's lock, since a concurrent run would delete this one's files."""
        names = (
            {path.name for path in self.directory.iterdir()} if self.directory.exists() else set()
        )
        if names - {_LOCK_FILE} and "recipe.json" not in names:
            raise InputError(
                f"{self.directory} holds other files and no run. Name a new directory."
            )
        self.directory.mkdir(parents=True, exist_ok=True)
        revoke_other_access(self.directory)  # Its files hold words from the training notes.
        try:
            acquired = FileLock(self.directory / _LOCK_FILE).acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another training is running in {self.directory}.") from None
        with acquired:
            yield

    def initialize(self, recipe: Recipe, data: Path) -> None:
        """Record `recipe` and the digest of `data`, or check that an existing run has the same."""
        path, digest_path = self.directory / "recipe.json", self.directory / "notes.sha256"
        digest = compute_notes_digest(recipe.data, data)
        if self.result.exists() or (self.work / "prepared").exists():
            if self.read_recipe() != recipe:
                raise InputError(
                    f"{self.directory} is a run of another recipe. Name a new directory."
                )
            if digest and not (digest_path.exists() and digest_path.read_text() == digest):
                raise InputError(
                    f"{self.directory} is a run on other notes or another code table. "
                    "Name a new directory."
                )
        else:
            self.directory.mkdir(parents=True, exist_ok=True)
            path.write_text(recipe.model_dump_json(indent=1), "utf-8")
            if digest:
                digest_path.write_text(digest)

    def read_result(self) -> ModelWeights:
        """Return the artifacts and backbone of the finished run."""
        if not self.result.is_dir():
            raise InputError(
                f"{self.directory} is not a finished training run. Run `icdserve train` with it as "
                "--out, which resumes an interrupted one."
            )
        return _read_model_version(self.result)


def read_start_model(directory: Path) -> ModelWeights:
    """Return the artifacts and backbone of `directory`, which is a run or a model."""
    if (directory / "recipe.json").exists():
        return RunDirectory(directory).read_result()
    return _read_model_version(repository.locate_version(directory, None))


def _read_model_version(version: Path) -> ModelWeights:
    artifacts = read_version(version)
    return artifacts, read_backbone(version, artifacts.manifest)
