"""What the cluster has learned of the shapes that it is asked for."""

from collections.abc import Iterator

from treadle.core.model import Kind
from treadle_schemas.terms import Record


class MixRecord(Record, tag="mix"):
    """A piece of the mix, in a snapshot."""


class Mix:
    def observe(self, kind: Kind, count: int) -> None:
        """A request was accepted."""

    def dump(self) -> Iterator[MixRecord]:
        return iter(())

    def restore(self, record: MixRecord) -> None:
        pass
