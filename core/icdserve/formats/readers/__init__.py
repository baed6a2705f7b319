"""One reader for each input format; `dispatch` selects among them."""
