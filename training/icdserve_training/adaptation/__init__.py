"""Adapt a model that has coding rules to its owner's labelled notes."""
