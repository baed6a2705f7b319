"""Train the n-gram model: the lexicon, its statistics and the ranker."""
