"""The metadata of a model version, stored as `manifest.json`."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import Field

from icdserve.backbone.config import Architecture, TaggerArchitecture
from icdserve.code_set import CodeSet
from icdserve.matching.config import Scoring
from icdserve.utils.strict_model import Strict

FORMAT = 2


class Manifest(Strict):
    format: int = FORMAT
    language: str
    system: str = ""
    release: str = ""
    valid_from: date | None = None
    valid_to: date | None = None
    scoring: Scoring
    head: Literal["best_mention", "ngram_matrix", "trees"]
    backbone: Architecture | TaggerArchitecture | None = None
    threshold: float = Field(default=0.5, gt=0, lt=1)
    calibration: tuple[float, float] | None = None
    """The scale and the shift of the summed logit."""
    digest: int = 0
    """Of the other files; the graph outputs it."""
    files: dict[str, str] = {}
    """SHA-256 by file name."""

    @classmethod
    def from_code_set(cls, codes: CodeSet, language: str, scoring: Scoring, head: Any) -> Self:
        """Return the manifest of a new model of `codes`."""
        return cls(
            language=language,
            system=codes.system,
            release=codes.release,
            valid_from=codes.valid_from,
            valid_to=codes.valid_to,
            scoring=scoring,
            head=head,
        )
