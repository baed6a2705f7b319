import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve.text import word_id_cache
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import FIRST_ROW, Vocabulary


@given(st.text("abAB1é糖 's", max_size=200))
def test_words_share_a_key_only_if_written_alike(text):
    tokens = tokenize([text])
    words, keys = tokens.get_words(), tokens.keys.tolist()
    assert len(set(zip(words, keys, strict=True))) == len(set(words)) == len(set(keys))
    assert words == [tokens.get_word(token) for token in range(tokens.size)]


@pytest.mark.parametrize("max_words", [word_id_cache.MAX_WORDS, 3000])
def test_ids_are_correct_on_many_threads_while_the_cache_grows_or_resets(monkeypatch, max_words):
    monkeypatch.setattr(word_id_cache, "MAX_WORDS", max_words)
    words = [f"w{number}" for number in range(20_000)]
    vocabulary = Vocabulary("en", {word: n for n, word in enumerate(words, 1)}, words)

    def look_up(seed):
        numbers = np.array(random.Random(seed).choices(range(len(words)), k=5000))
        ids = vocabulary.lookup_ids(tokenize([" ".join(words[number] for number in numbers)]))
        return np.array_equal(ids.terms, numbers + 1) and (ids.rows == numbers + FIRST_ROW).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(look_up, range(24)))
