"""Code any number of notes in order, in constant memory, with checkpoints for resuming."""
