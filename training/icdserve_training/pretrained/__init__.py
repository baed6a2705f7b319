"""Train the weights that ship in the package: span encoder, tagger and selection models."""
