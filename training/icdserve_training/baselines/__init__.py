"""Train and compare the published models on one corpus."""
