"""Bytes to inputs. What cannot be read becomes an `Unreadable` that names the field and the fix; nothing raises."""

import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, lru_cache, reduce
from operator import or_
from typing import Any, get_args

import msgspec
from msgspec import inspect

from treadle_schemas import limits
from treadle_schemas.inputs import (
    BY_TOPIC,
    FILE,
    TOPIC_OF,
    VERDICTS,
    Input,
    Message,
    NodeLost,
    Request,
    Unreadable,
    Verdict,
)
from treadle_schemas.values import Duration, RejectCode

ANY = "*"
"""As a `topic`: any input, whatever its topic is."""

_STEP = re.compile(r"\[[^\]]*\]|\w+")
_FAULTS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_PYTHON_WORDS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_PYTHON_WORDS |= {"array": "a list", "object": "an object"}


class _Never(msgspec.Struct, tag="never"):
    """Alone, a struct accepts a missing tag; in a union with this one it does not. No record decodes to it."""

    def __post_init__(self) -> None:
        raise ValueError


def _with_simulation(base: Any) -> Any:
    added = [("at", Duration | None, None)] + [("runtime", Duration | None, None)] * (base is Request)
    return msgspec.defstruct(base.__name__, added, bases=(base,), tag=base.__struct_config__.tag, kw_only=True)


@cache
def _types(topic: str) -> tuple[Any, ...]:
    if topic == FILE:
        return tuple(map(_with_simulation, (*get_args(Input), NodeLost)))
    return {ANY: get_args(Input), VERDICTS: get_args(Verdict), **BY_TOPIC}[topic]


@cache
def decoder(topic: str, strict: bool = True) -> msgspec.json.Decoder[Any]:
    """The decoder behind `decode`."""
    return msgspec.json.Decoder(reduce(or_, _types(topic), _Never), strict=strict)


def decode(topic: str, data: bytes) -> Message:
    """The input in a record of `topic`. With `FILE`, it also has the fields `at` and, on a request, `runtime`."""
    if len(data) > limits.RECORD_BYTES and (refusal := _too_large(data)):
        return refusal
    try:
        try:
            message: Message = decoder(topic).decode(data)
        except msgspec.ValidationError as error:
            if not re.match(r"Expected `int.*`, got `float`", str(error)):
                raise
            message = decoder(topic, False).decode(data)  # to JSON, and to data frames, 4.0 is a whole number
    except _FAULTS as error:
        return _unreadable(topic, data, error)
    return message


class _Envelope(msgspec.Struct):
    type: Any = None
    app: Any = None
    id: Any = None
    ref: Any = None


def _envelope(data: bytes) -> _Envelope:
    try:
        return msgspec.json.decode(data, type=_Envelope)
    except _FAULTS:
        return _Envelope()


def _untyped(data: bytes) -> object:
    try:
        return msgspec.json.decode(data)
    except _FAULTS:
        return None


def _name(value: object) -> str | None:
    return value if isinstance(value, str) and 0 < len(value) <= limits.NAME_CHARS else None


def _addressed(unreadable: Unreadable, seen: _Envelope) -> Unreadable:
    return msgspec.structs.replace(unreadable, app=_name(seen.app), request=_name(seen.id), ref=_name(seen.ref))


def _too_large(data: bytes) -> Unreadable | None:
    seen = _envelope(data)
    most = limits.LARGE_RECORD_BYTES if seen.type in ("heartbeat", "configure") else limits.RECORD_BYTES
    if len(data) <= most:
        return None
    message = f"the record is over the limit of {most:,} bytes; send less in one record"
    return _addressed(Unreadable(code="limit", message=message), seen)


def _unreadable(topic: str, data: bytes, error: Exception) -> Unreadable:
    if isinstance(error, RecursionError):
        return Unreadable(code="limit", message="the record nests too deep; send one flat JSON object")
    if isinstance(error, UnicodeDecodeError):
        return Unreadable(message="the record is not UTF-8; send one JSON object, encoded as UTF-8")
    if not isinstance(error, msgspec.ValidationError):
        fault = str(error).removeprefix("JSON is malformed: ")
        return Unreadable(message=f"not JSON: {fault[:1].lower()}{fault[1:]}; send one JSON object in each record")
    seen = _envelope(data)
    types = {str(t.__struct_config__.tag): t for t in _types(topic)}
    kind = _name(seen.type)
    if kind is not None and kind in types:
        return _addressed(explain(error, types[kind], _untyped(data)), seen)
    if kind in TOPIC_OF:
        fault = f"{kind} does not belong on {topic}; publish it to {TOPIC_OF[str(kind)]}"
    elif kind is None:
        fault = f'missing; send a JSON object whose "type" is one of {", ".join(types)}'
    else:
        fault = f'unknown type "{kind}"; {suggest(kind, list(types))}'
    return _addressed(Unreadable(field="type", message=f"type: {fault}"), seen)


@lru_cache(maxsize=256)
def _nearest(word: str, known: tuple[str, ...]) -> list[str]:
    return get_close_matches(word.lower(), known, 1)


def suggest(word: str, known: list[str]) -> str:
    """The fix for a mistyped word: the nearest known one, else the choices."""
    if nearest := _nearest(word, tuple(known)):
        return f'did you mean "{nearest[0]}"?'
    return "use one of " + ", ".join(known[:40]) + (", …" if len(known) > 40 else "")


def explain(error: msgspec.ValidationError, struct: type, value: object = None) -> Unreadable:
    """msgspec's complaint about a `struct`, in a user's words. Given the untyped `value`, it names keys too,
    and uses the value up."""
    fault, _, tail = str(error).partition(" - at `")
    path = tail.rpartition("$")[2].strip(".`")
    found = _type_at(struct, path)
    if "[...]" in path and value is not None:
        with suppress(LookupError, TypeError, StopIteration):  # a key that stands twice may have hidden the fault
            path = _with_keys(path, str(error), struct, value)
    code: RejectCode = "invalid"
    if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", fault, re.DOTALL):
        word = named[2][: limits.NAME_CHARS]
        known = [field.encode_name for field in getattr(found, "fields", ())]
        fault = f"unknown field; {suggest(word, known)}" if "unknown" in named[1] else "missing; add it"
        path = f"{path}.{word}".lstrip(".")
    elif isinstance(found, inspect.LiteralType):
        fault = "use one of " + ", ".join(map(str, found.values))
    else:
        code = "limit" if "length <=" in fault else code
        fault = re.sub(r"`([a-z |]+)`", _in_words, fault[:1].lower() + fault[1:300])
    message = f"{path}: {fault}" if path else fault
    return Unreadable(code=code, field=path or None, message=message)


def _with_keys(path: str, complaint: str, struct: type, value: Any) -> str:
    """msgspec writes `[...]` for a key. Halving the dictionary, while the complaint stays, finds which it was."""
    inner = value
    for step in _STEP.findall(path):
        if step == "[...]":
            while len(inner) > 1:
                later = {key: inner.pop(key) for key in list(inner)[len(inner) // 2 :]}
                if _complaint(value, struct) != complaint:
                    inner.clear()
                    inner.update(later)
            step = next(iter(inner))
            path = path.replace("[...]", f".{step[: limits.NAME_CHARS]}", 1)
        elif step.startswith("["):
            step = int(step[1:-1])
        inner = inner[step]
    return path


def _complaint(value: object, struct: type) -> str:
    try:
        msgspec.convert(value, struct)
    except msgspec.ValidationError as error:
        return str(error)
    return ""


def _in_words(match: re.Match[str]) -> str:
    words = [word for word in match[1].split(" | ") if word != "null"] or ["null"]
    return " or ".join(_PYTHON_WORDS.get(word, word) for word in words if not (word == "int" and "float" in words))


@cache
def _described(struct: type) -> inspect.Type:
    return inspect.type_info(struct)


def _type_at(struct: type, path: str) -> object:
    found: Any = _described(struct)
    for step in _STEP.findall(path):
        if step.startswith("["):
            found = getattr(found, "item_type", None) or getattr(found, "value_type", None)
        else:
            found = next((field.type for field in getattr(found, "fields", ()) if field.encode_name == step), None)
        while isinstance(found, (inspect.Metadata, inspect.UnionType)):
            found = found.type if isinstance(found, inspect.Metadata) else found.types[0]
    return found
