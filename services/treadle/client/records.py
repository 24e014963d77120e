"""Records to structs, passing over what a later version may add."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from treadle.bus import Record
from treadle_schemas.outputs import Output

Known = TypeVar("Known")

OUTPUTS: msgspec.json.Decoder[Output] = msgspec.json.Decoder(Output)


def known(
    decoder: msgspec.json.Decoder[Known], records: Iterable[Record], mention: str | None = None
) -> Iterator[Known]:
    """The records that `decoder` knows. Those that cannot hold the name `mention` are not even decoded."""
    needle = b"" if mention is None else msgspec.json.encode(mention)
    for record in records:
        if needle in record.value:
            try:
                yield decoder.decode(record.value)
            except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
                continue
