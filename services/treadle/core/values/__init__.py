"""Quantities, expressions, settings and the records of the state. They know nothing of the books."""
