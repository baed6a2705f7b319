"""Code the notes of one stay or visit as one claim."""
