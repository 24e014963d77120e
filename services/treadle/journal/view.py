"""The scheduler's own records as JSON, for people. The values of `env` are left out."""

from typing import Any

import msgspec

from treadle.bus import Record
from treadle.journal.entries import from_parts, received
from treadle.journal.records import JournalError, unpack
from treadle_schemas import topics
from treadle_schemas.journal import Beat, Part, SnapshotPiece
from treadle_schemas.outputs import HIDDEN


class RecordView:
    """Shows the records of `journal`, `snapshots` or `lease`, given in order."""

    def __init__(self) -> None:
        self._parts: list[Part] = []

    def json(self, record: Record) -> bytes | None:
        """One JSON object, or None for a part of an entry that is not whole yet."""
        try:
            shown = self._show(record)
        except JournalError as error:
            shown = {"type": "unreadable", "message": str(error)}
        return msgspec.json.encode(shown) if shown else None

    def _show(self, record: Record) -> dict[str, Any] | None:
        if record.topic == topics.LEASE:
            return {"type": "beat", **plain(unpack(record, Beat))}
        if record.topic == topics.SNAPSHOTS:
            stored = unpack(record, SnapshotPiece)
            return {**plain(stored.piece), "format": stored.format}
        part = unpack(record, Part)
        self._parts = [*self._parts, part] if part.index else [part]
        if len(self._parts) != part.count:
            return None
        entry = from_parts(self._parts)
        return {"type": "entry", "format": part.format, **plain(entry), "inputs": plain(received(entry))}


def plain(value: Any) -> Any:
    """Structs as objects with named fields, also those that are stored by position."""
    if isinstance(value, msgspec.Struct):
        tag = value.__struct_config__.tag
        fields = {name: field for name, field in msgspec.structs.asdict(value).items() if field is not None}
        if "env" in fields:
            fields["env"] = dict.fromkeys(fields["env"], HIDDEN)
        return ({"type": tag} if tag else {}) | plain(fields)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return f"{len(value):,} bytes" if isinstance(value, memoryview | msgspec.Raw) else value
