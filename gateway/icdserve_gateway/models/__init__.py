"""Load model versions and select the one that serves."""
