"""Benchmarks of mbgen against baselines. `python -m benchmarks` updates docs/benchmarks.md."""
