"""Timings of Treadle, each a script: `python -m benchmarks.NAME`."""
