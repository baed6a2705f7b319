"""Load and validate recipes: all the settings that determine a training run's result."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from icdserve.backbone.config import Architecture
from icdserve.errors import InputError
from icdserve.matching import matcher
from icdserve.matching.config import Scoring
from icdserve.utils.strict_model import Strict
from icdserve_training.corpora import DataSettings

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"


class NgramSettings(Strict):
    """Settings of the n-gram model: a recipe's `[ngrams]` table."""

    head: Literal["trees", "ngram_matrix", "none", "rules"] = "trees"
    """`rules` adapts a model that has coding rules. The others train one without, from scratch."""
    scoring: Scoring = Scoring(
        matching={"min_coverage": 0.55, "max_gaps": 6, "max_lag": 3},
        weights={
            "matched": 0.5,
            "extra": 0.5,
            "missing": -3.0,
            "gaps": -0.35,
            "breaks": -0.7,
            "inversions": -0.1,
            "corrected": -0.5,
            "lag": -1.0,
        },
        floor=-6.5,
        most_codes=300,
    )
    word_lists: bool = True
    """Use the project's model-written synonyms and rewrites."""
    mined: int = Field(default=4, ge=0)
    """The maximum number of n-grams mined for each code from the training notes."""
    folds: int = Field(default=10, ge=2)
    most_tokens: int = Field(default=2_000_000, gt=0)
    """The maximum token count of the ranker's training sample, which bounds its memory."""
    word_penalty: float = Field(default=10.0, gt=0)
    """The L2 penalty on the first pass's word features."""
    trees: int = Field(default=80, gt=0)
    learning_rate: float = Field(default=0.06, gt=0)


class TrainingSettings(Strict):
    """Settings of the backbone's training: a recipe's `[training]` table."""

    epochs: int = Field(default=30, gt=0)
    patience: int = Field(default=3, gt=0)
    """Stop after this many epochs without a lower loss on the held-out training notes."""
    held_out: float = Field(default=0.15, gt=0, lt=1)
    batch: int = Field(default=16, gt=0)
    learning_rate: float = Field(default=0.002, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    sampled_codes: int = Field(default=64, ge=0)
    """Negative codes sampled per note, in addition to its labels, candidates and shortlist."""
    vocabulary: int = Field(default=20_000, gt=0)
    word2vec_epochs: int = Field(default=5, ge=0)
    pretraining_epochs: int = Field(default=0, ge=0)
    """Epochs on notes generated from the lexicon's phrases, and on pseudo-labelled notes."""
    pretraining_rate: float = Field(default=0.006, gt=0)
    generated_notes: int = Field(default=20_000, gt=0)
    """The number of notes generated in each epoch of pretraining."""
    code_vectors: Literal["names", "labels", "both"] = "both"
    """Derived from the code's name, learned from its notes as in the papers, or their sum."""
    freeze_shared: bool = False
    """Train only the per-code layer, on the shared layers of `start_from`."""


class Recipe(Strict):
    """A validated recipe. Its field names are the keys of the TOML file."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    start_from: Path | None = None
    """A training run, a model directory, or `built-in`. Its architecture replaces `network`."""
    data: DataSettings
    ngrams: NgramSettings = NgramSettings()
    network: Architecture | None = Architecture()
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.network is None and self.ngrams.head not in ("trees", "rules"):
            raise ValueError("only the heads 'rules' and 'trees' can do without a network")
        if self.training.pretraining_epochs and self.ngrams.head in ("ngram_matrix", "none"):
            raise ValueError("pretraining needs the lexicon of the head 'trees'")
        scoring = self.ngrams.scoring
        unknown = (scoring.weights.keys() - set(matcher.MEASURE_NAMES)) | (
            scoring.matching.keys() - set(matcher.Matching._fields)
        )
        if unknown:
            raise ValueError(f"ngrams.scoring has no setting {min(unknown)}")
        return self


def list_shipped_recipes() -> list[str]:
    """Return the sorted names of the recipes in the package."""
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))


def load_recipe(name: str, *overrides: dict[str, Any] | None) -> Recipe:
    """Return the recipe `name`, a shipped name or a TOML path, with `overrides` merged in order."""
    defaults: dict[str, Any] = {"ngrams": NgramSettings().model_dump()}
    try:
        layers = (_read_recipe_fields(name, ()), *filter(None, overrides))
        return Recipe.model_validate(reduce(_merge_overrides, layers, defaults))
    except ValidationError as error:
        messages = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InputError(f"The recipe {name} is not valid. {'; '.join(messages)}") from error


def _read_recipe_fields(name: str, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    """Read recipe `name` merged over its `extends` chain. `extended_by` detects cycles."""
    path = RECIPE_DIRECTORY / f"{name}.toml" if name in list_shipped_recipes() else Path(name)
    if not path.is_file():
        raise InputError(
            f"There is no recipe {name}. Name a TOML file, or {', '.join(list_shipped_recipes())}."
        )
    if path.resolve() in extended_by:
        raise InputError(f"The recipe {name} extends itself.")
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 TOML: {error}") from error
    if not (base := fields.pop("extends", None)):
        return fields
    base = base if base in list_shipped_recipes() else path.parent / str(base)
    return _merge_overrides(_read_recipe_fields(str(base), (*extended_by, path.resolve())), fields)


def _merge_overrides(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge `overrides` into `base` recursively. TOML has no null, so `network = false` is None."""
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict):
            value = _merge_overrides(base[key] if isinstance(base.get(key), dict) else {}, value)
        merged[key] = None if key == "network" and value is False else value
    return merged
