"""Apply the tagger's output: correct assertion flags, link spans to codes, and score mentions."""
