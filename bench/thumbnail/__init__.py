"""Benchmarks of the thumbnail API."""
