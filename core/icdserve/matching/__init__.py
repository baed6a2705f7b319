"""Find the lexicon's phrases in a window of tokens."""
