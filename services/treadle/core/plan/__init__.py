"""Promises over time: reservations and maintenance windows."""
