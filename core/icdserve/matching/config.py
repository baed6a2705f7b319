"""The matcher's settings, as recipes and manifests store them."""

from pydantic import Field

from icdserve.utils.strict_model import Strict


class Scoring(Strict):
    """How phrases are found and their mentions scored."""

    matching: dict[str, float] = {}
    """Fields of `matcher.Matching`."""
    weights: dict[str, float] = {}
    """By the names in `matcher.MEASURE_NAMES`."""
    floor: float = -1e9
    """A code match that scores less is dropped."""
    most_codes: int = Field(default=100_000, gt=0)
    """The maximum number of codes whose matches a window keeps, by best score."""
