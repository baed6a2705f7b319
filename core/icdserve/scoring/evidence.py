"""Convert token indices to evidence with character offsets."""

from operator import itemgetter

from icdserve.result import Evidence
from icdserve.scoring.merge import Mention
from icdserve.scoring.scorer import TokenizedNote

MAX_NGRAMS = 5
_NGRAM_MARGIN = 2.0


class EvidenceBuilder:
    """Quotes token ranges from the note as it was sent."""

    def __init__(self, tokenized: TokenizedNote) -> None:
        self._texts = [section.text for section in tokenized.note.sections]
        self._starts = tokenized.tokens.starts.data
        self._ends = tokenized.tokens.ends.data
        self._sections = tokenized.tokens.sections.data

    def build_evidence(
        self, mentions: list[Mention], attention: list[tuple[int, float]]
    ) -> list[Evidence]:
        """Return evidence for the best `mentions`, and then for each attended token."""
        starts, ends, sections, texts = self._starts, self._ends, self._sections, self._texts
        found = []
        for mention in mentions[:MAX_NGRAMS]:
            if mention.logit >= mentions[0].logit - _NGRAM_MARGIN:
                section = sections[mention.first]
                start, end = starts[mention.first], ends[mention.last]
                text = texts[section][start:end]
                found.append(Evidence(section, start, end, text, "NGRAM", mention.score))
        for token, weight in sorted(attention, key=itemgetter(1), reverse=True):
            section, start, end = sections[token], starts[token], ends[token]
            text = texts[section][start:end]
            found.append(Evidence(section, start, end, text, "ATTENTION", weight))
        return found
