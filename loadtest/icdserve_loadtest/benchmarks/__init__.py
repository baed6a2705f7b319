"""Measure CPU and GPU time per note: `icdserve bench` and `icdserve bench-gpu`."""
