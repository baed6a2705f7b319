"""Download and read labelled corpora."""

from icdserve_training.corpora.corpus import Corpus, Example, Span
from icdserve_training.corpora.load import load_corpus
from icdserve_training.corpora.settings import DataSettings

__all__ = ["Corpus", "DataSettings", "Example", "Span", "load_corpus"]
