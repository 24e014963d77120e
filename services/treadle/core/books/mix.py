"""What the cluster has learned of the shapes that it is asked for: its last thousand or so requests for GPUs."""

from collections.abc import Iterator
from typing import Final

from treadle.core.books.mix_records import MixRecord as MixRecord
from treadle.core.books.mix_records import Sample
from treadle.core.books.pools import Pools
from treadle.core.books.worth import Worth
from treadle.core.values.model import Kind

REMEMBERED: Final = 1024
HEAVIEST: Final = 64
"""A request counts once for each container, up to this, so that no one request drowns the others."""


class Mix:
    def __init__(self) -> None:
        self._learned: list[Sample] = []
        self._latest: list[Sample] = []
        """They count from when there are as many of them, so that `worth` is seldom worked out anew."""
        self._worth: Worth | None = None
        self.pools = Pools()
        """A cache."""

    def observe(self, kind: Kind, count: int) -> None:
        """A request was accepted."""
        shape = kind.shape
        if shape.gpu:
            self._latest.append((shape.cpu, shape.memory, shape.gpu, min(count, HEAVIEST)))
            if len(self._latest) >= len(self._learned):
                self._learned = (self._learned + self._latest)[-REMEMBERED:]
                self._latest, self._worth = [], None

    def worth(self) -> Worth:
        if self._worth is None:
            self._worth = Worth(self._learned)
        return self._worth

    def dump(self) -> Iterator[MixRecord]:
        if self._learned:
            yield MixRecord(self._learned.copy(), self._latest.copy())

    def restore(self, record: MixRecord) -> None:
        self._learned, self._latest, self._worth = record.learned.copy(), record.latest.copy(), None
