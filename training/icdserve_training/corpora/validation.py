"""Check that a corpus can be trained on."""

from icdserve.errors import InputError
from icdserve.model.language import matches_script
from icdserve.text.tokenizer import tokenize
from icdserve_training.corpora.corpus import Corpus

MIN_TRAINING_NOTES = 20
_SAMPLED_NOTE_COUNT = 100
_SAMPLED_CHARACTER_COUNT = 5_000


def validate_corpus(corpus: Corpus) -> None:
    """Raise InputError if `corpus` has too few notes, no words, or another language's script."""
    if len(corpus.train) < MIN_TRAINING_NOTES:
        raise InputError(
            f"There are {len(corpus.train)} training notes and {len(corpus.dev)} dev notes; "
            f"training needs at least {MIN_TRAINING_NOTES}. With fewer, give their phrases to "
            "`icdserve build --synonyms`."
        )
    step = len(corpus.train) // _SAMPLED_NOTE_COUNT + 1
    notes = (corpus.train[index].note for index in range(0, len(corpus.train), step))
    texts = (section.text[:_SAMPLED_CHARACTER_COUNT] for note in notes for section in note.sections)
    tokens = tokenize([" ".join(texts)])
    if not tokens.size:
        raise InputError("The training notes hold no words. Check which column is their text.")
    if not matches_script(corpus.language, tokens.flags):
        raise InputError(
            f"The notes are not in the script of the language {corpus.language}. "
            "Set their language, as in --language zh."
        )
