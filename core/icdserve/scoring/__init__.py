"""Turn phrase matches and backbone outputs into one logit for each code."""
