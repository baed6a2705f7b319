"""Link a span of text to codes when no phrase of the lexicon covers it."""
