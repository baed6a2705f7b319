"""A model version's contents in memory, and their files. No file is a pickle."""

import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.tagger import Tagger
from icdserve.backbone.weights import Backbone
from icdserve.context.cues import Cues
from icdserve.learned.name_terms import NameTerms
from icdserve.linking.phrase_index import PhraseIndex
from icdserve.matching.lexicon import Lexicon
from icdserve.model import repository
from icdserve.model.files import GRAPH, MANIFEST
from icdserve.model.manifest import FORMAT, Manifest
from icdserve.rules.adaptation import Adaptation
from icdserve.rules.code_attributes import CodeAttributeTable, RuleTables
from icdserve.rules.conventions import Conventions
from icdserve.rules.engine import RuleEngine
from icdserve.rules.mention_filter import MentionFilter
from icdserve.rules.selector import Selector
from icdserve.scoring.decider import Decider, ThresholdDecider
from icdserve.scoring.forest import Forest
from icdserve.scoring.heads import BestMention, NgramMatrix
from icdserve.scoring.merge import compute_logit
from icdserve.scoring.scorer import Scorer
from icdserve.scoring.tree_ranker import Trees
from icdserve.text.vocabulary import Vocabulary
from icdserve.utils.jit import Array

WEIGHTS = "weights.safetensors"
_HEADS = {"best_mention": BestMention, "ngram_matrix": NgramMatrix, "trees": Trees}


@dataclass
class ModelArtifacts:
    """Everything of a model version that the gateway holds, which is all but the backbone."""

    manifest: Manifest
    codes: list[str]
    names: list[str]
    scorer: Scorer
    card: str
    rules: dict[str, Any] = field(default_factory=dict)
    """The `RuleTables`; empty in a model that follows its training labels."""
    index: PhraseIndex | None = None
    mention_forest: Forest | None = None
    name_terms: NameTerms | None = None
    """What `mention_forest` needs of the names."""
    selector: Selector | None = None
    adaptation: Adaptation | None = None

    def __post_init__(self) -> None:
        if self.rules:
            self.scorer = replace(self.scorer, mention_filter=self._filter.filter_mentions)

    @property
    def is_calibrated(self) -> bool:
        """Whether the probabilities were fitted to labelled notes, and not contradicted since."""
        if self.adaptation:
            return self.adaptation.is_calibrated
        return bool(self.manifest.calibration or self.selector)

    def create_decider(self) -> Decider:
        """Return the rule engine if the model has rule tables, else the threshold."""
        min_logit = compute_logit(self.manifest.threshold)
        if not self.rules:
            return ThresholdDecider(self.codes, self.names, min_logit)
        return RuleEngine(
            CodeAttributeTable(cast(RuleTables, self.rules), self.codes, self.names),
            Conventions.load(self.manifest.language, self.manifest.system),
            self.scorer.vocabulary,
            self._filter.word_classes,
            min_logit,
            self.selector,
            self.scorer.cues.has_negation,
            self.adaptation,
        )

    @cached_property
    def _filter(self) -> MentionFilter:
        return MentionFilter.from_tables(cast(RuleTables, self.rules), self.scorer.lexicon)


def write_version(
    directory: Path,
    artifacts: ModelArtifacts,
    backbone: Backbone | Tagger | None,
    precision: str | None = "float32",
) -> None:
    """Write a version into `directory`. `precision` is the graph's, or None for no graph."""
    scorer = artifacts.scorer
    for group, arrays in (
        ("lexicon", scorer.lexicon),
        ("cues", scorer.cues),
        ("head", scorer.head),
        ("index", artifacts.index),
        ("name_terms", artifacts.name_terms),
        ("mention_forest", artifacts.mention_forest),
        ("claim_forest", artifacts.selector and artifacts.selector.claim),
        ("principal_forest", artifacts.selector and artifacts.selector.principal),
        ("adaptation_forest", artifacts.adaptation and artifacts.adaptation.forest),
    ):
        for name, array in arrays._asdict().items() if arrays else ():
            np.save(directory / f"{group}.{name}.npy", array, allow_pickle=False)
    documents = {
        "codes": {"codes": artifacts.codes, "names": artifacts.names},
        "vocabulary": {"terms": scorer.vocabulary.terms, "embedded": scorer.vocabulary.embedded},
        "rules": artifacts.rules,
    }
    if artifacts.adaptation:
        documents["adaptation"] = {
            name: value for name, value in vars(artifacts.adaptation).items() if name != "forest"
        }
    for name, document in documents.items():
        (directory / f"{name}.json").write_text(json.dumps(document, ensure_ascii=False), "utf-8")
    (directory / "README.md").write_text(artifacts.card, "utf-8")
    if backbone is not None:
        backbone.save(directory / WEIGHTS)
    digest = (
        zlib.crc32(json.dumps([repository.compute_digests(directory), precision]).encode()) >> 1
    )
    if backbone is not None and precision:
        (directory / GRAPH).write_bytes(build_graph(artifacts, backbone, digest, precision))
    manifest = artifacts.manifest.model_copy(
        update={
            "format": FORMAT,
            "backbone": backbone and backbone.architecture,
            "digest": digest,
            "files": repository.compute_digests(directory),
        }
    )
    (directory / MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")


def build_graph(
    artifacts: ModelArtifacts, backbone: Backbone | Tagger, digest: int, precision: str
) -> bytes:
    """Return the ONNX graph of `backbone` for the codes of `artifacts`, in `precision`."""
    from icdserve.backbone.onnx_graph import build_backbone_graph
    from icdserve.backbone.tagger_graph import build_tagger_graph

    if isinstance(backbone, Tagger):
        return build_tagger_graph(backbone, artifacts.codes, digest, precision)
    rows = backbone.compute_code_rows(artifacts.scorer.vocabulary, artifacts.codes, artifacts.names)
    return build_backbone_graph(backbone, rows, digest, precision)


def read_backbone(directory: Path, manifest: Manifest) -> Backbone | Tagger | None:
    """Return the backbone's weights of the version in `directory`, which has `manifest`."""
    if isinstance(manifest.backbone, TaggerArchitecture):
        return Tagger.load(directory / WEIGHTS)
    return Backbone.load(directory / WEIGHTS) if manifest.backbone else None


def read_version(directory: Path) -> ModelArtifacts:
    """Verify and read the version in `directory`."""
    manifest = repository.read_verified_manifest(directory)

    def read_group(group: str, kind: Any) -> Any:
        if f"{group}.{kind._fields[0]}.npy" not in manifest.files:
            return None
        return kind(*(_read_array(directory / f"{group}.{name}.npy") for name in kind._fields))

    def read_json(name: str) -> Any:
        return json.loads((directory / f"{name}.json").read_bytes())

    scorer = Scorer(
        Vocabulary(manifest.language, **read_json("vocabulary")),
        read_group("lexicon", Lexicon),
        read_group("cues", Cues),
        manifest.scoring,
        read_group("head", _HEADS[manifest.head]),
    )
    card = (directory / "README.md").read_text("utf-8")
    claim_forest = read_group("claim_forest", Forest)
    adaptation = None
    if "adaptation.json" in manifest.files:
        forest = read_group("adaptation_forest", Forest)
        adaptation = Adaptation(**read_json("adaptation"), forest=forest)
    return ModelArtifacts(
        manifest,
        scorer=scorer,
        card=card,
        rules=read_json("rules"),
        index=read_group("index", PhraseIndex),
        name_terms=read_group("name_terms", NameTerms),
        mention_forest=read_group("mention_forest", Forest),
        selector=claim_forest and Selector(claim_forest, read_group("principal_forest", Forest)),
        adaptation=adaptation,
        **read_json("codes"),
    )


def _read_array(path: Path) -> Array:
    """Read the array at `path` into read-only memory, which forked workers share.

    It is not memory-mapped: truncating or rewriting the file would then crash its users.
    """
    array: Array = np.load(path)
    array.flags.writeable = False
    return array
