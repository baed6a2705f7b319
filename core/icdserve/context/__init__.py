"""Flag each token with its section and assertion cues: negation, family, history and others."""
