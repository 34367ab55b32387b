"""Benchmarks of the shipped services beside their peers. Run `python -m bench --help`."""
