"""Treadle decides which machine runs what, and remembers why."""
