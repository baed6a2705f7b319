"""The interface that turns a note's findings into a result, and its simplest implementation."""

from dataclasses import dataclass
from typing import Protocol

from icdserve.note import Options
from icdserve.result import Code, Result
from icdserve.scoring.evidence import EvidenceBuilder
from icdserve.scoring.merge import Finding, compute_probability
from icdserve.scoring.scorer import TokenizedNote
from icdserve.utils.yielding import Yielder

MAX_CANDIDATES = 10
"""In a result, unless the request gives `top`."""


class Decider(Protocol):
    def decide_codes(
        self, tokenized: TokenizedNote, findings: list[Finding], options: Options, yielder: Yielder
    ) -> Result:
        """Return the result, without its `model`, for `findings` sorted by descending logit."""


@dataclass(frozen=True)
class ThresholdDecider:
    """Accepts each finding that reaches `min_logit`, for a model without coding rules."""

    codes: list[str]
    names: list[str]
    min_logit: float

    def decide_codes(
        self, tokenized: TokenizedNote, findings: list[Finding], options: Options, yielder: Yielder
    ) -> Result:
        evidence_builder = EvidenceBuilder(tokenized)
        accepted_count = sum(finding.logit >= self.min_logit for finding in findings)
        codes = [
            Code(
                self.codes[finding.code],
                self.names[finding.code],
                compute_probability(finding.logit),
                evidence_builder.build_evidence(finding.mentions, finding.attention),
            )
            for finding in findings[: options.top or accepted_count + MAX_CANDIDATES]
        ]
        return Result(tokenized.note.id, codes[:accepted_count], codes[accepted_count:])
