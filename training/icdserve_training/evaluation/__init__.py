"""Score a model on labelled notes. Needs nothing from the `train` extra."""
