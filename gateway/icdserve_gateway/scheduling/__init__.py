"""Queue, prioritize and batch the notes of all requests."""
