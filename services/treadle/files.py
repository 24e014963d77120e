"""Files that people name on a command line. `-` is standard input or output, and every failure names the file."""

import codecs
import gzip
import io
import sys
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from treadle.errors import TreadleError
from treadle_schemas.decode import explain

File = str | Path
Value = TypeVar("Value")

TOML_BYTES = 4 << 20
_GZIP = b"\x1f\x8b"
_BUFFER_BYTES = 1 << 16


def name_of(path: File) -> str:
    """What a message calls an input file."""
    return "standard input" if path == "-" else str(path)


@contextmanager
def open_input(path: File) -> Iterator[BinaryIO]:
    """A UTF-8 file's bytes: unpacked if it is gzip, and without a byte-order mark."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(
                open(sys.stdin.fileno() if path == "-" else path, "rb", _BUFFER_BYTES, closefd=path != "-")
            )
            if file.peek(2).startswith(_GZIP):
                file = io.BufferedReader(stack.enter_context(gzip.open(file)), _BUFFER_BYTES)
            if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise TreadleError(f"{name_of(path)}: it is UTF-16; save it as UTF-8")
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TreadleError(f"{name_of(path)}: the gzip file is damaged or cut short ({error})") from None
    except OSError as error:
        raise TreadleError(f"{name_of(path)}: cannot read it: {error.strerror}") from None


@contextmanager
def open_output(path: File) -> Iterator[BinaryIO]:
    """A file to write bytes to, packed if its name ends in `.gz`."""
    try:
        if path == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        else:
            with open(path, "wb") as file, ExitStack() as stack:
                packed: Any = str(path).endswith(".gz") and stack.enter_context(gzip.GzipFile("", "wb", 3, file, 0))
                yield packed or file
    except BrokenPipeError:
        raise  # The reader has seen enough, and click ends the command quietly.
    except OSError as error:
        raise TreadleError(f"{'standard output' if path == '-' else path}: cannot write it: {error.strerror}") from None


def read_text(path: File, most_bytes: int) -> str:
    """The whole of a file that has at most so many bytes, once unpacked."""
    with open_input(path) as file:
        data = bytearray()
        while block := file.read(1 << 20):
            data += block
            if len(data) > most_bytes:
                raise TreadleError(f"{name_of(path)}: it is over the limit of {most_bytes >> 20:,} MiB")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TreadleError(f"{name_of(path)}:{line}: this line is not UTF-8; save the file as UTF-8") from None


def read_toml(path: File, shape: type[Value]) -> Value:
    """A TOML file as a struct. Its dates and times become RFC 3339 text."""
    try:
        return to_struct(msgspec.to_builtins(tomllib.loads(read_text(path, TOML_BYTES))), shape, path)
    except ValueError as error:
        raise TreadleError(f"{name_of(path)}: not TOML: {error}") from None
    except RecursionError:
        raise TreadleError(f"{name_of(path)}: it nests too deep") from None


def to_struct(table: object, shape: type[Value], path: File) -> Value:
    """What was read from a file, as a struct."""
    try:
        return msgspec.convert(table, shape, strict=False)
    except msgspec.ValidationError as error:
        raise TreadleError(f"{name_of(path)}: {explain(error, shape, table).message}") from None
