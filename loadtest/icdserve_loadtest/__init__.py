"""Measure icdserve with load tests, stress tests and benchmarks."""
