"""Train the backbone in PyTorch, and calibrate its sum with the n-gram logits."""
