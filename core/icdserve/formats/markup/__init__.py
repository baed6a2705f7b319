"""Convert HTML and RTF to the plain text that a person reading the note would see."""
