"""The benchmarks of read-fanout."""
