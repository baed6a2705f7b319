"""Train the tagger on labelled spans and claims."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from icdserve.backbone import tagger as tag
from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.engine import TAG_COUNT
from icdserve.backbone.tagger import Tagger, compute_category_ids
from icdserve.learned import token_features
from icdserve.model.model import Model
from icdserve.note import Note, Options
from icdserve.rules.code_attributes import CodeAttributeTable
from icdserve.rules.code_ranges import CATEGORY_LENGTH
from icdserve.text.tokenizer import Tokens
from icdserve.text.vocabulary import UNKNOWN_ROW
from icdserve.utils.jit import Array
from icdserve_training.pretrained.labelled_notes import LabelledMention, LabelledNote
from icdserve_training.pretrained.tagger_network import TaggerNetwork

ARCHITECTURE = TaggerArchitecture(channels=64, dilations=(1, 2, 4, 8), key_size=32)
_BATCH_TOKENS = 2048
_ATTENDED_CANDIDATES = 24
_LEARNING_RATE = 0.006
_WEIGHT_DECAY = 0.05
_DROPOUT = 0.2
_WORD_DROPOUT = 0.12
_CUE_DROPOUT = 0.1
"""The fraction of windows without cue flags, from which the tagger learns to read cues itself."""
_STATUS_TAGS = {
    "": tag.PRESENT,
    "p": tag.PAST,
    "f": tag.FAMILY,
    "u": tag.UNCERTAIN,
    "n": tag.NEGATED,
    "h": tag.HYPOTHETICAL,
}
_IGNORED = -1


class _Example(NamedTuple):
    """One window. A target of _IGNORED has no loss."""

    tokens: Array
    features: Array
    categories: Array
    tag_targets: Array
    token_categories: Array
    """Of the labelled mention that each token is in, or 0."""
    code_targets: Array


def train_tagger(
    model: Model,
    table: CodeAttributeTable,
    generate_epoch: Callable[[], Iterable[LabelledNote]],
    epochs: int,
) -> Tagger:
    """Return a tagger for the inputs that `model` computes, from `epochs` lists of notes."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    network = TaggerNetwork(ARCHITECTURE, model.artifacts.scorer.vocabulary.embedded, _DROPOUT)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    category_ids = np.append(compute_category_ids(model.codes), 0)  # Index -1 is no candidate.
    for epoch in range(epochs):
        examples = [
            each
            for note in generate_epoch()
            for each in _encode_note(note, model, table, category_ids)
        ]
        batches = _group_batches(examples, random)
        for step, batch in enumerate(batches):
            progress = (epoch + (step + 0.5) / len(batches)) / epochs
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(20 * progress, 1 - progress)
            optimizer.zero_grad()
            _compute_loss(network, batch).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
    return network.export_weights()


def find_token_range(tokens: Tokens, mention: LabelledMention) -> slice:
    """Return the tokens that overlap `mention`."""
    return slice(
        tokens.ends.searchsorted(mention.start, "right"), tokens.starts.searchsorted(mention.end)
    )


def _list_claim_categories(mention: LabelledMention, table: CodeAttributeTable) -> set[str]:
    """Return the categories of the codes that `mention` could put on a claim."""
    codes = [mention.code]
    if table.is_billable(mention.code):
        attributes = table[mention.code]
        if mention.status in ("p", "f"):
            codes = list(attributes.history if mention.status == "p" else attributes.family)
        else:
            codes += [table.combinations[index][0] for index in attributes.combinations]
    return {code[:CATEGORY_LENGTH] for code in codes}


def _encode_note(
    note: LabelledNote, model: Model, table: CodeAttributeTable, category_ids: Array
) -> Iterator[_Example]:
    preprocessed = model.preprocess(Note.of(note.text), Options(note.setting), check_language=False)
    tokens = preprocessed.tokenized.tokens
    targets = np.full((tokens.size, TAG_COUNT), _IGNORED, np.int8)
    targets[:, tag.FINDING] = 0
    token_categories = np.zeros(tokens.size, np.int32)
    claimed = [code[:CATEGORY_LENGTH] for code in note.claim]
    claimed_ids = [0]
    mention_categories = compute_category_ids([each.code for each in note.mentions])
    for mention, category in zip(note.mentions, mention_categories, strict=True):
        extent = find_token_range(tokens, mention)
        rows = targets[extent]
        rows[:, : tag.CLAIM] = 0
        rows[:, [tag.FINDING, _STATUS_TAGS[mention.status]]] = 1
        rows[:1, tag.BEGIN] = 1
        token_categories[extent] = category if mention.code else 0
        if note.is_whole:
            categories = _list_claim_categories(mention, table)
            rows[:, tag.CLAIM] = is_claimed = not categories.isdisjoint(claimed)
            rows[:, tag.PRINCIPAL] = not categories.isdisjoint(claimed[:1])
            claimed_ids += [category] * is_claimed
    for scored, inputs in zip(preprocessed.scored, preprocessed.windows, strict=True):
        assert inputs.features is not None
        length = len(scored.matched.window.terms)
        extent = slice(scored.start, scored.start + length)
        categories_of_candidates = category_ids[inputs.candidates[:_ATTENDED_CANDIDATES]]
        code_targets = np.isin(categories_of_candidates, claimed_ids).astype(np.int8)
        code_targets[(categories_of_candidates == 0) | (not note.is_whole)] = _IGNORED
        yield _Example(
            inputs.tokens[:length], inputs.features[:, :length], categories_of_candidates,
            targets[extent], token_categories[extent], code_targets,
        )  # fmt: skip


def _group_batches(examples: list[_Example], random: np.random.Generator) -> list[list[_Example]]:
    """Return batches of windows of similar length, in random order."""
    batches: list[list[_Example]] = [[]]
    noisy_lengths = [len(each.tokens) * random.uniform(0.9, 1.1) for each in examples]
    for index in np.argsort(noisy_lengths):
        if len(batches[-1]) * max(len(examples[index].tokens), 16) >= _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(examples[index])
    return [batches[index] for index in random.permutation(len(batches))]


def _compute_loss(network: TaggerNetwork, batch: list[_Example]) -> Tensor:
    def pad(arrays: Iterable[Array], value: int = 0) -> Tensor:
        tensors = [torch.from_numpy(each) for each in arrays]
        return torch.nn.utils.rnn.pad_sequence(tensors, True, value).long()

    def compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
        weights = (targets != _IGNORED).float()
        return functional.binary_cross_entropy_with_logits(
            logits, targets.float(), weights, reduction="sum"
        )

    tokens, categories = pad(each.tokens for each in batch), pad(each.categories for each in batch)
    features = pad(each.features.T for each in batch).transpose(1, 2)
    tokens[(torch.rand(tokens.shape) < _WORD_DROPOUT) & (tokens > 0)] = UNKNOWN_ROW
    features[torch.rand(len(batch)) < _CUE_DROPOUT, token_features.CUES] = 0
    tags, log_attention, logits = network(tokens, features, categories)

    # A code should attend its labelled mentions or, if it has none, the words that matched it.
    is_labelled = pad(each.token_categories for each in batch)[:, None] == categories[:, :, None]
    is_matched = features[:, token_features.CATEGORY, None] == categories[:, :, None]
    is_target = torch.where(is_labelled.any(2, keepdim=True), is_labelled, is_matched)
    log_mass = log_attention.masked_fill(~is_target, -1e4).logsumexp(2)
    attention_loss = -log_mass[is_target.any(2) & (categories > 0)].sum()
    tag_loss = compute_cross_entropy(tags, pad((each.tag_targets for each in batch), _IGNORED))
    code_loss = compute_cross_entropy(logits, pad(each.code_targets for each in batch))
    loss: Tensor = tag_loss + 0.5 * (attention_loss + code_loss)
    return loss / _BATCH_TOKENS
