"""Decide a note's codes by the coding rules.

1. Add each finding to the `CodingState` under its assertion status.
2. Apply the guidelines in order. Each explains its change by a flag or an exclusion reason.
3. Write the state as a result.
"""

from dataclasses import dataclass
from operator import attrgetter, itemgetter

from icdserve.context.flags import CUE, FAMILY, HYPOTHETICAL, NEGATED, PSEUDO, UNCERTAIN
from icdserve.note import Options
from icdserve.result import Code, Question, Result
from icdserve.rules.adaptation import Adaptation
from icdserve.rules.assertion import add_finding
from icdserve.rules.code_attributes import CodeAttributeTable
from icdserve.rules.conventions import Conventions
from icdserve.rules.document import Document
from icdserve.rules.guidelines import GUIDELINES
from icdserve.rules.selector import Selector
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.decider import MAX_CANDIDATES
from icdserve.scoring.evidence import EvidenceBuilder
from icdserve.scoring.merge import Finding, compute_probability
from icdserve.scoring.scorer import TokenizedNote
from icdserve.text.vocabulary import Vocabulary
from icdserve.utils.jit import Array
from icdserve.utils.yielding import Yielder

_NOT_AFFIRMED = NEGATED | HYPOTHETICAL | FAMILY | UNCERTAIN | CUE | PSEUDO


@dataclass(frozen=True)
class RuleEngine:
    """The `Decider` of a model that has coding rules."""

    table: CodeAttributeTable
    conventions: Conventions
    vocabulary: Vocabulary
    term_classes: Array
    min_logit: float
    selector: Selector | None
    has_negation_cues: bool = True
    adaptation: Adaptation | None = None

    def decide_codes(
        self, tokenized: TokenizedNote, findings: list[Finding], options: Options, yielder: Yielder
    ) -> Result:
        state, document = self.create_state(tokenized, findings, options, yielder)
        for guideline in GUIDELINES:
            yielder.maybe_yield()
            guideline.apply(state, document)
        return build_result(state, document)

    def create_state(
        self, tokenized: TokenizedNote, findings: list[Finding], options: Options, yielder: Yielder
    ) -> tuple[CodingState, Document]:
        """Return what the first guideline receives: `findings` under their assertion statuses."""
        document = Document(
            tokenized,
            options,
            self.conventions,
            self.vocabulary,
            self.term_classes,
            yielder,
            self.selector,
            self.has_negation_cues,
            self.adaptation,
        )
        state = CodingState(self.table, yielder)
        if not options.top:
            findings = _drop_redundant_predictions(findings, document, self.min_logit)
        for finding in findings:
            yielder.maybe_yield()
            # Findings are sorted, and one without mentions can only become a candidate.
            if finding.mentions or len(state.candidates) < (options.top or MAX_CANDIDATES):
                add_finding(state, document, finding, self.min_logit)
        return state, document


def _drop_redundant_predictions(
    findings: list[Finding], document: Document, min_logit: float
) -> list[Finding]:
    """Drop findings without mentions whose attention peaks on a matched or unaffirmed token."""
    if all(finding.mentions for finding in findings):
        return findings
    matched_tokens: set[int] = set()
    for finding in findings:
        document.yielder.maybe_yield()
        for mention in finding.mentions:
            if mention.logit >= min_logit:
                matched_tokens.update(range(mention.first, mention.last + 1))

    def is_redundant(finding: Finding) -> bool:
        token, _ = max(finding.attention, key=itemgetter(1))
        return token in matched_tokens or bool(document.contexts[token] & _NOT_AFFIRMED)

    return [
        each for each in findings if each.mentions or not (each.attention and is_redundant(each))
    ]


def build_result(state: CodingState, document: Document) -> Result:
    """Return the final `state` as a result, with evidence quoted from `document`."""
    quote = EvidenceBuilder(document.tokenized).build_evidence
    top = document.options.top

    def build_codes(assignments: list[CodeAssignment], max_count: int | None) -> list[Code]:
        codes = []
        for each in sorted(assignments, key=attrgetter("logit"), reverse=True)[:max_count]:
            document.yielder.maybe_yield()
            codes.append(
                Code(
                    each.code,
                    each.attributes.name,
                    compute_probability(each.logit),
                    quote(each.mentions, each.attention),
                    each is state.principal,
                    each.flags,
                    each.reason,
                    each.sequence,
                    each.present_on_admission,
                    quote([each.onset_mention], []) if each.onset_mention else [],
                )
            )
        return codes

    codes = build_codes(list(state.coded.values()), top)
    excluded = [each for each in state.excluded if each.code not in state.coded]
    decided = {each.code for each in excluded} | state.coded.keys()
    candidates = []
    for candidate in sorted(state.candidates, key=attrgetter("logit"), reverse=True):
        if candidate.code not in decided:
            decided.add(candidate.code)
            candidates.append(candidate)
    excluded_codes = build_codes(excluded, None)
    if document.selector:
        # Its probabilities are of different things, so the findings that are not asserted come
        # before those that a guideline replaced, which have a flag.
        excluded_codes.sort(key=lambda code: bool(code.flags))
    return Result(
        document.tokenized.note.id,
        codes,
        build_codes(candidates, top - len(codes) if top else MAX_CANDIDATES),
        excluded_codes,
        state.flags,
        questions=[
            Question(rule, text, code, options, quote(mentions, []))
            for rule, text, code, options, mentions in state.questions
        ],
    )
