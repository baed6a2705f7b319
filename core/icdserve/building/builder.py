"""Build a model from a code table, with no training data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from icdserve.backbone.tagger import Tagger
from icdserve.building.index_phrases import add_labelled_phrases, index_phrases, list_index_phrases
from icdserve.building.lexicon_entries import build_lexicon_entries
from icdserve.building.model_card import build_model_card
from icdserve.building.rule_tables import compile_tables
from icdserve.code_set import HAN, CodeSet, Synonym
from icdserve.context.cues import CueLine
from icdserve.errors import InputError
from icdserve.learned.name_terms import compute_name_terms
from icdserve.learned.pretrained import load_pretrained
from icdserve.matching.config import Scoring
from icdserve.matching.lexicon import Source
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.matching.resources import load_rewrites
from icdserve.model import repository
from icdserve.model.artifacts import ModelArtifacts, write_version
from icdserve.model.manifest import Manifest
from icdserve.scoring.heads import BestMention
from icdserve.scoring.scorer import compile_scorer
from icdserve.utils.jit import as_readonly_array

# Every word of a phrase must be there. The rules score mentions, so the matcher keeps them all.
SCORING = Scoring(matching={"min_coverage": 1.0, "max_gaps": 5, "max_lag": 100.0})
_UNMATCHED = -7.0


def parse_language(tag: str) -> str:
    """Return the two-letter code of `tag`, such as `zh` for `ZH` and `zh-CN`."""
    if match := re.fullmatch(r"([a-z]{2})([-_][a-z0-9-]+)?", tag.strip().lower()):
        return "zh" if match[1] == "cn" else match[1]
    raise InputError(f"The language is {tag!r}; give its two-letter code, such as en, zh or es.")


def build_model(
    codes: CodeSet,
    language: str,
    synonyms: Iterable[tuple[Synonym, Source]],
    directory: Path,
    cues: Sequence[CueLine] = (),
) -> int:
    """Add a version to the model `directory`, and return its number."""
    billable = [entry.name for entry in codes.entries if entry.billable]
    if not billable:
        raise InputError("The table has no code that may be reported.")
    chinese = sum(bool(HAN.search(name)) for name in billable) > len(billable) / 2
    if chinese != (language == "zh") and language != "ja":
        raise InputError(
            f"The language is {language}, but the table's names are {'' if chinese else 'not '}"
            "in Chinese. Give the names' language, or choose their column with --name-column."
        )
    artifacts, tagger = build_version(codes, language, synonyms, cues)
    return repository.publish_version(
        directory, lambda version: write_version(version, artifacts, tagger)
    )


def build_version(
    codes: CodeSet,
    language: str,
    synonyms: Iterable[tuple[Synonym, Source]] = (),
    cues: Sequence[CueLine] = (),
) -> tuple[ModelArtifacts, Tagger | None]:
    """Return the model of `codes` and `synonyms`, with the language's shipped weights if any."""
    given = list(synonyms)
    pretrained = load_pretrained(language, codes.system)
    artifacts = build_artifacts(
        codes, language, given, pretrained.tagger.embedded if pretrained else None, cues
    )
    phrases = list_index_phrases(codes, language, given)
    if pretrained is None:
        return replace(artifacts, index=index_phrases(phrases, artifacts.codes, None)), None
    phrases = add_labelled_phrases(phrases, pretrained.phrases, codes)
    return replace(
        artifacts,
        index=index_phrases(phrases, artifacts.codes, pretrained.encoder),
        name_terms=compute_name_terms(artifacts.names, artifacts.scorer.vocabulary),
        mention_forest=pretrained.mention_forest,
        selector=pretrained.selector,
    ), pretrained.tagger


def build_artifacts(
    codes: CodeSet,
    language: str,
    synonyms: Iterable[tuple[Synonym, Source]] = (),
    embedded: list[str] | None = None,
    cues: Sequence[CueLine] = (),
) -> ModelArtifacts:
    """Compile the lexicon and the rules. `embedded` is the backbone's vocabulary, if it has one."""
    billable = [entry for entry in codes.entries if entry.billable]
    index = {entry.code: row for row, entry in enumerate(billable)}
    normalizer = PhraseNormalizer(language, load_rewrites(language))
    given = list(synonyms)
    links = build_lexicon_entries(codes, normalizer, index, given)
    head = BestMention(as_readonly_array(np.full(len(billable), _UNMATCHED), np.float32))
    scorer = compile_scorer(links, normalizer, SCORING, head, embedded or [], cues)
    return ModelArtifacts(
        Manifest.from_code_set(codes, language, SCORING, "best_mention"),
        list(index),
        [entry.name for entry in billable],
        scorer,
        card=build_model_card(
            codes, language, Counter(source for _, source in given), bool(embedded)
        ),
        rules=dict(
            compile_tables(
                codes,
                normalizer,
                scorer.vocabulary.terms,
                [each for each, source in given if source == Source.INDEX],
            )
        ),
    )
