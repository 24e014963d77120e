"""What GPU packing has learned, as a snapshot holds it."""

from treadle_schemas.terms import Record

Sample = tuple[int, int, int, int]
"""A request for GPUs: one container's CPU, memory and GPU, and how much the request counts."""


class MixRecord(Record, tag="mix"):
    learned: list[Sample]
    latest: list[Sample]
