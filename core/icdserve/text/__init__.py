"""Tokenize a note and map its words to ids."""
