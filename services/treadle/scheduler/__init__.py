"""The service around the core: it stands for election, reads inputs, and commits what `decide` made of them."""

from treadle.scheduler.service import serve

__all__ = ["serve"]
