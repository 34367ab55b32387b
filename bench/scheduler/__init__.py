"""The scheduler's benchmarks."""
