"""Search a code set by a code's prefix, a synonym, or prefixes of the words in a code's name."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, islice
from weakref import WeakKeyDictionary

import numpy as np
from starlette.requests import Request
from starlette.responses import Response

from icdserve.code_set import normalize_code
from icdserve.errors import InputError, LimitError
from icdserve.matching.lexicon import Source
from icdserve.model.model import Model
from icdserve.note import Note
from icdserve.text.tokenizer import normalize_text, tokenize
from icdserve.text.vocabulary import WordStemmer
from icdserve_gateway.http.reply_schemas import SearchHit, SearchReply
from icdserve_gateway.http.request_parser import parse_body
from icdserve_gateway.http.request_schemas import MAX_QUERY_CHARACTERS, SearchRequest
from icdserve_gateway.http.routing import create_json_response, read_body
from icdserve_gateway.service.request_context import RequestContext
from icdserve_gateway.web.executor import BoundedExecutor

MAX_RESULTS = 20
_MAX_LEXICON_MATCHES = 5
_MIN_COMPLETION_CHARACTERS = 3
_MAX_COMPLETIONS = 12


class CodeIndex:
    def __init__(self, model: Model) -> None:
        self._codes, self._names, self._scorer = model.codes, model.names, model.artifacts.scorer
        self._stem = WordStemmer(model.manifest.language)
        self._stems = sorted(self._scorer.vocabulary.terms)
        self._rows_by_code = sorted(
            (normalize_code(code), row) for row, code in enumerate(model.codes)
        )
        self._ranked_names = [
            (normalize_text(model.names[row]), row) for row in _rank_by_prior(model)
        ]

    def search(self, query: str) -> list[SearchHit]:
        """Return up to MAX_RESULTS distinct codes that match `query`, the best first."""
        normalized = normalize_text(query).strip()
        whole, partial = self._match_lexicon(query)
        completed = (
            row
            for text in self._complete_last_word(normalized)
            for row in self._match_lexicon(text)[0]
        )
        by_code, by_name = (
            self._match_code_prefix(normalize_code(normalized)),
            self._match_names(normalized),
        )
        rows = dict.fromkeys(chain(by_code, whole, completed, by_name, partial))
        return [
            SearchHit(code=self._codes[row], name=self._names[row])
            for row in islice(rows, MAX_RESULTS)
        ]

    def _match_code_prefix(self, key: str) -> list[int]:
        first = bisect_left(self._rows_by_code, (key,))
        following = self._rows_by_code[first : first + MAX_RESULTS]
        return [row for code, row in following if key and code.startswith(key)]

    def _complete_last_word(self, normalized: str) -> list[str]:
        """Return variants of the query with the most frequent completions of its last word."""
        head, _, last = normalized.rpartition(" ")
        terms, term_weights = self._scorer.vocabulary.terms, self._scorer.lexicon.term_weights
        if len(normalized) < _MIN_COMPLETION_CHARACTERS:
            return []
        stems = self._stems[bisect_left(self._stems, last) : bisect_left(self._stems, last + "~")]
        most_frequent = sorted(stems, key=lambda stem: term_weights[terms[stem]])[:_MAX_COMPLETIONS]
        return [f"{head} {stem}" for stem in most_frequent]

    def _match_lexicon(self, query: str) -> tuple[list[int], list[int]]:
        """Return the code rows whose lexicon phrases match all of `query`, and part of it."""
        tokenized = self._scorer.tokenize_note(Note.of(query))
        whole: list[int] = []
        partial: list[int] = []
        for window in self._scorer.score_windows(tokenized):
            mentions, code_matches = window.matched.mentions, window.matched.code_matches
            for match in window.top_candidates[:_MAX_LEXICON_MATCHES]:
                best = code_matches.mentions[code_matches.offsets[match]]
                covers_query = mentions.lasts[best] - mentions.firsts[best] + 1 == len(
                    tokenized.contexts
                )
                (whole if covers_query else partial).append(int(code_matches.codes[match]))
        return whole, partial

    def _match_names(self, normalized: str) -> Iterator[int]:
        """Return the rows whose name has the query as a phrase, then those with all its words."""
        words = set(map(self._get_search_prefix, tokenize([normalized]).get_words()))
        entries = self._ranked_names if words else []
        for word in sorted(words, key=len, reverse=True):
            entries = list(_filter_by_word_prefix(word, entries))
        return (row for _, row in chain(_filter_by_word_prefix(normalized, entries), entries))

    def _get_search_prefix(self, word: str) -> str:
        stem = self._stem(word)
        return stem if word.startswith(stem) else stem[:-1]  # The stem of "injury" is "injuri".


def _rank_by_prior(model: Model) -> list[int]:
    """Sort the code rows so that short names and codes with many synonyms come first."""
    lexicon = model.artifacts.scorer.lexicon
    is_synonym = lexicon.link_sources & (1 << Source.LIST | 1 << Source.SPAN) != 0
    synonyms = np.bincount(lexicon.link_codes[is_synonym], minlength=len(model.codes))
    # Without its last clause, "sequela" does not come before "initial encounter".
    lengths = np.array([len(name.rpartition(", ")[0] or name) for name in model.names])
    return list(map(int, np.argsort(lengths / (1 + np.log1p(synonyms)), kind="stable")))


def _filter_by_word_prefix(text: str, entries: list[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    """Return the `entries` in which `text` starts a word. Each Chinese character starts one."""
    starts = re.compile((r"(?<![a-z0-9])" if text[:1].isascii() else "") + re.escape(text)).search
    return (entry for entry in entries if text in entry[0] and starts(entry[0]))


class SearchHandler:
    """Serves `POST /v1/codes/search`, with one index for each model version."""

    def __init__(self) -> None:
        self._executor = BoundedExecutor("searches")
        self._indexes: WeakKeyDictionary[Model, CodeIndex] = WeakKeyDictionary()

    async def handle_request(self, request: Request, context: RequestContext) -> Response:
        body = parse_body(SearchRequest, await read_body(request, context))
        query = body.query or ""
        if len(query) > MAX_QUERY_CHARACTERS:
            raise LimitError(f"The query is over the limit of {MAX_QUERY_CHARACTERS} characters.")
        if not query.strip():
            raise InputError('The query is empty. Send {"query": "..."}, with a code or words.')
        model = context.service.registry.get_model(body.model or "").current.model
        hits = await self._executor.run(context.service, lambda: self._search_model(model, query))
        return create_json_response(SearchReply(codes=hits))

    def _search_model(self, model: Model, query: str) -> list[SearchHit]:
        if model not in self._indexes:
            self._indexes[model] = CodeIndex(model)
        return self._indexes[model].search(query)
