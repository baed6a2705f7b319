"""Select the backbone's vocabulary from the stems of notes and code names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from icdserve.note import Note
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import WordStemmer

# A word that occurs in only one note may be a patient's name.
_MIN_NOTE_COUNT = 2


class StemmedSentences:
    """A re-iterable sequence of the stems of each note and each code name."""

    def __init__(
        self, language: str, notes: Callable[[], Iterable[Note]], names: list[str]
    ) -> None:
        self._stem = lru_cache(500_000)(WordStemmer(language))
        self._notes, self._names = notes, names

    def __iter__(self) -> Iterator[list[str]]:
        yield from self._stem_notes()
        yield from (self._stem_texts([name]) for name in self._names)

    def select_vocabulary(
        self, max_size: int, required: list[str], preferred: list[str]
    ) -> list[str]:
        """Return the `required` stems, then others by descending note count, up to `max_size`.

        The counts of the `preferred` stems are raised, so that they pass the minimum.
        """
        counts = Counter(stem for stems in self._stem_notes() for stem in dict.fromkeys(stems))
        for name in self._names:
            counts.update(dict.fromkeys(self._stem_texts([name]), _MIN_NOTE_COUNT))
        counts.update(dict.fromkeys(preferred, 2 * _MIN_NOTE_COUNT))
        frequent = (stem for stem, count in counts.most_common() if count >= _MIN_NOTE_COUNT)
        return list(dict.fromkeys([*required, *frequent]))[: max(max_size, len(required))]

    def _stem_notes(self) -> Iterator[list[str]]:
        return (
            self._stem_texts([section.text for section in note.sections]) for note in self._notes()
        )

    def _stem_texts(self, texts: list[str]) -> list[str]:
        return list(map(self._stem, tokenize(texts).get_words()))
