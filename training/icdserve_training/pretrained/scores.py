"""Score results against labelled claims."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from icdserve.result import Result


class ClaimScores(NamedTuple):
    note_count: int
    precision: float
    recall: float
    f1: float
    """Micro-averaged, by full code."""
    mean_probability: float
    """Of the accepted codes."""
    principal_accuracy: float

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.3g}" for name, value in self._asdict().items())


def score_claims(pairs: Iterable[tuple[Sequence[str], Result]]) -> ClaimScores:
    """Score each result against its claim, which has the principal diagnosis first."""
    pairs = list(pairs)
    accepted = [(claim, code) for claim, result in pairs for code in result.codes]
    correct_count = sum(code.code in claim for claim, code in accepted)
    expected_count = sum(len(set(claim)) for claim, _ in pairs)
    principal_count = sum(code.principal and code.code in claim[:1] for claim, code in accepted)
    return ClaimScores(
        len(pairs),
        correct_count / len(accepted),
        correct_count / expected_count,
        2 * correct_count / (len(accepted) + expected_count),
        sum(code.probability for _, code in accepted) / len(accepted),
        principal_count / sum(bool(claim) for claim, _ in pairs),
    )
