import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icdserve.backbone.batching import plan_batches
from icdserve.backbone.engine import BUCKETS, MAX_BATCH, BackboneInputs

lengths_by_note = st.lists(st.lists(st.sampled_from(BUCKETS[:3]), max_size=40), max_size=5)


@given(lengths_by_note, st.integers(1, 2048), st.sets(st.integers(0, 4)))
def test_each_needed_window_is_in_one_batch_within_the_limits(lengths, max_tokens, skipped):
    windows = [
        [BackboneInputs(np.zeros(length), np.array([note, i])) for i, length in enumerate(row)]
        for note, row in enumerate(lengths)
    ]
    batches = list(plan_batches(windows, lambda: max_tokens, lambda note: note not in skipped))
    expected = [
        (note, i)
        for note, row in enumerate(lengths)
        for i in range(len(row))
        if note not in skipped
    ]
    assert sorted(owner for batch in batches for owner in batch.owners) == expected
    for inputs, owners in batches:
        assert list(map(tuple, inputs.candidates)) == owners
        assert len(owners) <= MAX_BATCH
        assert len(owners) == 1 or inputs.tokens.size <= max_tokens
