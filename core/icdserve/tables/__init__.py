"""Read code tables and synonym lists in their publishers' formats."""

from icdserve.tables.dispatch import read_codes, read_synonyms
from icdserve.tables.tabular_list import builtin_tabular

__all__ = ["builtin_tabular", "read_codes", "read_synonyms"]
