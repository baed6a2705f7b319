"""Annotate a note for the page with what a result omits: cue scopes, and every mention.

The scopes let the page tell whether any span is negated, including one that a coder selected.
"""

from collections.abc import Collection, Iterator
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from icdserve.context import flags
from icdserve.model.model import Model
from icdserve.note import MAX_TOP, Note
from icdserve.scoring.merge import merge_windows
from icdserve.scoring.scorer import TokenizedNote
from icdserve.text.tokenizer import SENTENCE
from icdserve_gateway.http.request_parser import parse_body
from icdserve_gateway.http.request_schemas import NoteSchema
from icdserve_gateway.http.routing import create_json_response, read_body
from icdserve_gateway.service.request_context import RequestContext
from icdserve_gateway.web.executor import BoundedExecutor

MAX_MENTIONS_PER_CODE = 1_000
_MAX_LOGIT_DEFICIT = 2.0
"""How much weaker than its code's best mention another may be."""
# In order of precedence.
_STATUS_FLAGS = {
    "negated": flags.NEGATED,
    "family": flags.FAMILY,
    "hypothetical": flags.HYPOTHETICAL,
    "uncertain": flags.UNCERTAIN,
}

type _Span = dict[str, Any]


class AnnotationRequest(NoteSchema):
    """A note, the model that reads it, and the codes whose mentions are required."""

    model: str = ""
    codes: Annotated[list[str], Field(max_length=10 * MAX_TOP, fail_fast=True)] = []


class AnnotationHandler:
    """Serves `POST /page/annotations`."""

    def __init__(self) -> None:
        self._executor = BoundedExecutor("annotations")

    async def handle_request(self, request: Request, context: RequestContext) -> Response:
        body = parse_body(AnnotationRequest, await read_body(request, context))
        model = context.service.registry.get_model(body.model).current.model
        note, codes = body.to_note().validate(), set(body.codes)
        reply = await self._executor.run(context.service, lambda: annotate_note(model, note, codes))
        return create_json_response(orjson.dumps(reply))


def annotate_note(model: Model, note: Note, codes: Collection[str]) -> dict[str, list[_Span]]:
    """Return the `scopes` of `note`, and the `mentions` of `codes`, with code point offsets."""
    tokenized = model.artifacts.scorer.tokenize_note(note)
    mentions = list(_find_mentions(model, tokenized, codes)) if codes else []
    return {"scopes": list(_find_scopes(tokenized)), "mentions": mentions}


def _build_span(tokenized: TokenizedNote, first: int, last: int) -> _Span:
    tokens = tokenized.tokens
    section, start, end = tokens.sections[first], tokens.starts[first], tokens.ends[last]
    return {"section": int(section), "start": int(start), "end": int(end)}


def _find_mentions(
    model: Model, tokenized: TokenizedNote, codes: Collection[str]
) -> Iterator[_Span]:
    scorer = model.artifacts.scorer
    windows = list(scorer.score_windows(tokenized))
    for finding in merge_windows(windows, [], scorer.head, (1.0, 0.0), floor=-np.inf):
        if (code := model.codes[finding.code]) in codes:
            for mention in finding.mentions[:MAX_MENTIONS_PER_CODE]:
                if mention.logit >= finding.mentions[0].logit - _MAX_LOGIT_DEFICIT:
                    yield {"code": code, **_build_span(tokenized, mention.first, mention.last)}


def _find_scopes(tokenized: TokenizedNote) -> Iterator[_Span]:
    """Yield each run of a sentence's tokens that share a status, with the nearest cue."""
    contexts, tokens = tokenized.contexts, tokenized.tokens
    conditions = [contexts & flag != 0 for flag in _STATUS_FLAGS.values()]
    statuses = np.select(conditions, list(range(1, len(conditions) + 1)))
    sentences = np.cumsum(tokens.flags & SENTENCE != 0)
    cues = _find_runs(contexts & flags.CUE != 0, sentences)
    names = list(_STATUS_FLAGS)
    for first, last in _find_runs(statuses, sentences):
        index = int(np.searchsorted(cues[:, 0], first))
        adjacent = [
            (max(first - cue_last, cue_first - last), cue_first, cue_last)
            for cue_first, cue_last in cues[max(index - 1, 0) : index + 1]
            if sentences[cue_first] == sentences[first]
        ]
        cue = _build_span(tokenized, *min(adjacent)[1:]) if adjacent else None
        status = names[statuses[first] - 1]
        yield {**_build_span(tokenized, first, last), "status": status, "cue": cue}


def _find_runs(values: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    """Return the first and last index, shape (n, 2), of each non-zero run within a sentence."""
    is_first = np.ones(len(values), bool)
    is_first[1:] = (values[1:] != values[:-1]) | (sentences[1:] != sentences[:-1])
    runs = np.column_stack([np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))])
    return np.compress(values[runs[:, 0]] != 0, runs, axis=0)
