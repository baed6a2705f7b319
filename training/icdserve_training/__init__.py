"""Train and evaluate models: corpora, recipes, the n-gram model, the backbone and metrics."""

import os

# PyTorch caches a compiled convolution per batch shape; unbounded, that grows with the corpus.
for _name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_name, "16")
