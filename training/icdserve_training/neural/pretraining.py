"""Generate pretraining notes from the lexicon's phrases, separated by filler words.

They cover every code's names, which a few hundred labelled notes cannot.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from icdserve.utils.jit import Array
from icdserve_training.neural.dataset import TrainingExample, WindowDataset, WindowFeatures

PHRASES_PER_NOTE = 6
_MAX_FILLER_LENGTH = 6
_WORD_DROP_PROBABILITY = 0.08
_NO_MATCHES = np.zeros(0, np.int32), np.zeros((0, 1), np.float32)


def write_phrase_dataset(path: Path, phrases: Iterable[tuple[Array, int]]) -> None:
    """Write each distinct phrase to `path`. `phrases` are pairs of embedding rows and a code."""
    codes_by_phrase = defaultdict(set)
    for rows, code in phrases:
        if len(rows):
            codes_by_phrase[tuple(rows.tolist())].add(code)
    examples = (
        # Codes that share a phrase split its target probability equally.
        create_unmatched_example(np.array(rows), sorted(codes), [1 / len(codes)] * len(codes))
        for rows, codes in codes_by_phrase.items()
        if len(codes) <= PHRASES_PER_NOTE
    )
    WindowDataset.write(path, examples)


def create_unmatched_example(
    rows: Array, labels: Iterable[int], targets: Iterable[float]
) -> TrainingExample:
    """Return a one-window example of the embedding `rows`, with no n-gram matches."""
    return TrainingExample(
        [WindowFeatures(rows, *_NO_MATCHES)],
        np.fromiter(labels, np.int32),
        np.fromiter(targets, np.float32),
    )


class PretrainingDataset:
    """The `pseudo_labelled` windows, followed by up to `note_count` notes made of `phrases`."""

    def __init__(
        self, phrases: WindowDataset, pseudo_labelled: WindowDataset, note_count: int, seed: int
    ) -> None:
        self._phrases = [phrases[index] for index in range(len(phrases))]
        self._pseudo_labelled, self._seed = pseudo_labelled, seed
        self._note_count = min(note_count, len(phrases))
        texts = [
            pseudo_labelled[index].windows[0].rows
            for index in range(min(len(pseudo_labelled), 3_000))
        ]
        self._filler = np.concatenate([np.ones(_MAX_FILLER_LENGTH, np.int32), *texts])
        self.lengths = pseudo_labelled.lengths
        self._generated: list[TrainingExample] = []

    def generate_epoch(self, epoch: int) -> PretrainingDataset:
        """Generate the notes of `epoch`, seeded by it, and return this dataset."""
        random = np.random.default_rng([self._seed, epoch])
        draws = random.integers(len(self._phrases), size=(self._note_count, PHRASES_PER_NOTE))
        self._generated = [self._generate_note(indices, random) for indices in draws.tolist()]
        lengths = [len(example.windows[0].rows) for example in self._generated]
        self.lengths = np.concatenate((self._pseudo_labelled.lengths, lengths))
        return self

    def __getitem__(self, index: int) -> TrainingExample:
        real_count = len(self._pseudo_labelled)
        return (
            self._pseudo_labelled[index]
            if index < real_count
            else self._generated[index - real_count]
        )

    def _generate_note(self, indices: list[int], random: np.random.Generator) -> TrainingExample:
        segments = []
        targets: dict[int, float] = {}
        starts = random.integers(len(self._filler) - _MAX_FILLER_LENGTH + 1, size=len(indices))
        sizes = random.integers(1, _MAX_FILLER_LENGTH + 1, size=len(indices))
        for index, start, size in zip(indices, starts, sizes, strict=True):
            (window,), labels, probabilities = self._phrases[index]
            rows = window.rows
            if len(rows) > 3:
                rows = rows[random.random(len(rows)) > _WORD_DROP_PROBABILITY]
            if random.random() < 0.3:
                rows = np.roll(rows, random.integers(len(rows) + 1))
            segments += [rows, self._filler[start : start + size]]
            targets.update(zip(labels.tolist(), probabilities.tolist(), strict=True))
        return create_unmatched_example(np.concatenate(segments), targets, targets.values())
