"""Add the n-gram and backbone logits, calibrate them, and collect each code's mentions."""

from dataclasses import dataclass
from math import exp, log
from typing import NamedTuple

import numpy as np

from icdserve.backbone.engine import MIN_ATTENTION_WEIGHT, BackboneOutputs
from icdserve.matching.code_matches import CodeMatches
from icdserve.matching.matcher import Mentions
from icdserve.scoring.heads import NgramMatrix
from icdserve.scoring.scorer import Head, WindowScores
from icdserve.utils.jit import Array, jit
from icdserve.utils.yielding import NO_YIELD, Yielder


class Mention(NamedTuple):
    logit: float
    """The code's logit if this were its best mention."""
    score: float
    first: int
    """A token of the note, as `last` and `key` are."""
    last: int
    key: int
    tokens: int
    """Bit i is set if token `first + i` is one of the phrase's words."""
    link: int


@dataclass(slots=True)
class Finding:
    code: int
    logit: float
    mentions: list[Mention]
    """The best first; none shares a word with a better one."""
    attention: list[tuple[int, float]]
    """Tokens of the note with their weights, the greatest first."""


class CombinedLogits(NamedTuple):
    """A window's logit for each of its matched codes, and then for its shortlist."""

    codes: Array
    logits: Array
    slots: Array
    """The code's row in the backbone's outputs, or -1."""


def compute_probability(logit: float) -> float:
    """Return the sigmoid of `logit`."""
    return 1 / (1 + exp(min(-logit, 700)))


def compute_logit(probability: float) -> float:
    """Return the log odds of `probability`."""
    return log(probability / (1 - probability))


def sum_logits(window: WindowScores, outputs: BackboneOutputs | None, head: Head) -> CombinedLogits:
    """Add the backbone's `outputs`, if any, to the n-gram logits of `window`."""
    codes = window.matched.code_matches.codes
    if outputs is None:
        return CombinedLogits(codes, window.logits, np.full(len(codes), -1, np.int32))
    # Copies: an engine may give read-only arrays, for which numba would compile again.
    attended, logits = outputs.codes.copy(), outputs.logits.copy()
    joint = isinstance(head, NgramMatrix)
    return _add_logits(
        codes, window.logits, window.top_candidates, attended, logits, head.unmatched, joint
    )


@jit
def _add_logits(
    matched_codes: Array,
    ngram: Array,
    candidates: Array,
    attended: Array,
    backbone: Array,
    unmatched: Array,
    joint: bool,
) -> CombinedLogits:
    """Add the logits. A `joint` head was trained with the backbone, and is not valid alone.

    With any other head, the backbone scores a code that was no candidate as unmatched.
    """
    count = len(matched_codes)
    codes = np.empty(count + len(attended), np.int32)
    logits = np.empty(len(codes), np.float32)
    slots = np.full(len(codes), -1, np.int32)
    for row in range(count):
        codes[row], logits[row] = matched_codes[row], -np.inf if joint else ngram[row]
    for slot, code in enumerate(attended):
        if not 0 <= code < len(unmatched):
            continue
        row = candidates[slot] if slot < len(candidates) else 0
        while row < count and codes[row] != code:
            row += 1
        if row == count:
            codes[row], logits[row] = code, unmatched[code] + backbone[slot]
            count += 1
        elif joint or slot < len(candidates):
            logits[row] = ngram[row] + backbone[slot]
        else:
            logits[row] = max(ngram[row], unmatched[code] + backbone[slot])
        slots[row] = slot
    return CombinedLogits(codes[:count], logits[:count], slots[:count])


def merge_windows(
    windows: list[WindowScores],
    outputs: list[BackboneOutputs],
    head: Head,
    calibration: tuple[float, float],
    floor: float,
    yielder: Yielder = NO_YIELD,
) -> list[Finding]:
    """Return the findings whose calibrated logit is above `floor`, best first.

    A code takes the logit and the attention of its best window, and the mentions of all.
    """
    scale, shift = calibration
    findings: dict[int, Finding] = {}
    for index, window in enumerate(windows):
        output = outputs[index] if outputs else None
        summed = sum_logits(window, output, head)
        logits = summed.logits * scale + shift
        rows = np.flatnonzero(logits > floor)
        found = [
            Finding(code, logit, [], [])
            for code, logit in zip(summed.codes[rows].tolist(), logits[rows].tolist(), strict=True)
        ]
        owners, deficits, scores, spans = _select_distinct_mentions(
            window.matched.mentions, window.matched.code_matches, rows, window.start
        )
        for owner, deficit, score, span in zip(
            owners.tolist(), deficits.tolist(), scores.tolist(), spans.tolist(), strict=True
        ):
            finding = found[owner]
            finding.mentions.append(Mention(finding.logit - deficit * scale, score, *span))
        if output is not None:
            _attach_attention(found, output, summed.slots[rows], window.start)
        for finding in found:
            other = findings.setdefault(finding.code, finding)
            if other is not finding:
                other.mentions += finding.mentions
                if finding.logit > other.logit:
                    other.logit, other.attention = finding.logit, finding.attention
        yielder.maybe_yield()
    if len(windows) > 1:
        for finding in findings.values():
            yielder.maybe_yield()
            finding.mentions.sort(key=lambda mention: -mention.logit)
    return sorted(findings.values(), key=lambda finding: -finding.logit)


def _attach_attention(
    found: list[Finding], output: BackboneOutputs, slots: Array, start: int
) -> None:
    attended = np.flatnonzero(slots >= 0)
    rows, ranks = np.nonzero(output.weights[slots[attended]] >= MIN_ATTENTION_WEIGHT)
    owners = attended[rows]
    tokens = output.positions[slots[owners], ranks] + start
    for owner, token, weight in zip(
        owners.tolist(), tokens.tolist(), output.weights[slots[owners], ranks].tolist(), strict=True
    ):
        found[owner].attention.append((token, weight))


@jit
def _select_distinct_mentions(
    mentions: Mentions, code_matches: CodeMatches, rows: Array, start: int
) -> tuple[Array, Array, Array, Array]:
    """Return each non-overlapping mention's index in `rows`, score deficit, score and span."""
    size = len(code_matches.scores)
    owners = np.empty(size, np.int32)
    deficits = np.empty(size, np.float32)
    scores = np.empty(size, np.float32)
    spans = np.empty((size, 5), np.int64)
    end = 0
    for last in mentions.lasts:
        end = max(end, last + 1)
    taken_by = np.full(end, -1, np.int32)
    count = 0
    for owner, row in enumerate(rows):
        if row >= len(code_matches.codes):
            continue
        for match in range(code_matches.offsets[row], code_matches.offsets[row + 1]):
            mention = code_matches.mentions[match]
            first, last = mentions.firsts[mention], mentions.lasts[mention]
            tokens = mentions.tokens[mention]
            free = True
            for token in range(first, last + 1):
                free &= not (tokens >> token - first & 1 and taken_by[token] == owner)
            if not free:
                continue
            for token in range(first, last + 1):
                if tokens >> token - first & 1:
                    taken_by[token] = owner
            owners[count], scores[count] = owner, code_matches.scores[match]
            deficits[count] = (
                code_matches.scores[code_matches.offsets[row]] - code_matches.scores[match]
            )
            spans[count, 0], spans[count, 1] = start + first, start + last
            spans[count, 2], spans[count, 3] = start + mentions.keys[mention], tokens
            spans[count, 4] = code_matches.links[match]
            count += 1
    return owners[:count], deficits[:count], scores[:count], spans[:count]
