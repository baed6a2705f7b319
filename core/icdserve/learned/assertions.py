"""Add the assertion statuses that the cues missed and the tagger is confident of.

A status that a cue gave is never removed: a wrongly accepted denial is the worse error.
"""

from icdserve.backbone import tagger
from icdserve.context import flags as context
from icdserve.utils.jit import Array, jit

_MIN_LOGIT = 3.0
_FLAGS_BY_TAG = (
    (tagger.NEGATED, context.NEGATED),
    (tagger.HYPOTHETICAL, context.HYPOTHETICAL),
    (tagger.FAMILY, context.FAMILY),
    (tagger.UNCERTAIN, context.UNCERTAIN),
    (tagger.PAST, context.PAST | context.RESOLVED),
)
_NOT_AFFIRMED = context.NEGATED | context.HYPOTHETICAL | context.FAMILY | context.UNCERTAIN


@jit
def correct_contexts(contexts: Array, tags: Array) -> Array:
    """Return `contexts` with the statuses of the findings in `tags` [tokens, TAG_COUNT]."""
    corrected = contexts.copy()
    for token in range(len(contexts)):
        if tags[token, tagger.FINDING] <= 0 or contexts[token] & context.CUE:
            continue
        if not contexts[token] & _NOT_AFFIRMED:
            for tag, flags in _FLAGS_BY_TAG:
                if tags[token, tag] > _MIN_LOGIT:
                    corrected[token] |= flags
    return corrected
