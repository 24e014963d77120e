"""Resources, durations and instants: from the way people write them to integers, and back to words.

Inside, a core and a GPU are 1,000 units, memory is in bytes and time in milliseconds.
"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Decimal
from typing import Final

from treadle_schemas import limits
from treadle_schemas.decode import suggest
from treadle_schemas.terms import Amounts
from treadle_schemas.values import RejectCode

MILLI: Final = 1000
MIB: Final = 1 << 20
LAST_INSTANT_MS: Final = 32_503_680_000_000  # the year 3000; a time given in milliseconds lies beyond it

_NUMBER: Final = r"(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_QUANTITY: Final = re.compile(_NUMBER + r"(e\+?\d{1,2})?\s*([a-z]*)", re.ASCII)
_SPAN: Final = re.compile(_NUMBER + r"\s*([a-z]+)\s*", re.ASCII)
_BYTES: Final = {"": 1, "b": 1} | {
    prefix + suffix: 1024 ** (power + 1) for power, prefix in enumerate("kmgtp") for suffix in ("", "i", "b", "ib")
}
_UNITS: Final = {"cpu": {"": MILLI, "m": 1}, "gpu": {"": MILLI, "m": 1}, "memory": _BYTES}
_EXAMPLES: Final = {"cpu": 'cores, such as 2, 0.5 or "500m"', "gpu": "devices, such as 1 or 0.25"} | {
    "memory": 'a size such as "512Mi" or "4Gi"'
}
_TIME_UNITS: Final = {
    word: length
    for words, length in (
        ("ms", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
        ("d day days", 86_400_000),
        ("w week weeks", 604_800_000),
    )
    for word in words.split()
}


class Invalid(Exception):
    """An input that must be rejected. Its text names the field, the fault and the fix."""

    def __init__(self, field: str, fault: str, code: RejectCode = "invalid") -> None:
        super().__init__(f"{field}: {fault}")
        self.field = field
        self.code: RejectCode = code


def _shown(value: int | float | str) -> str:
    return f'"{value[:40]}"' if isinstance(value, str) else str(value)[:40]


def amount(name: str, value: int | float | str, field: str) -> int:
    """One resource in its inner unit, rounded up."""
    units = _UNITS.get(name) or {"": 1}
    if isinstance(value, int) and value >= 0:
        exact = value * units[""]
    else:
        match = _QUANTITY.fullmatch(f"{value:.9f}" if isinstance(value, float) else str(value).strip().lower())
        number = Decimal(match[1] + (match[2] or "")) * units[match[3]] if match and match[3] in units else None
        if number is None or (name not in _UNITS and number != int(number)):
            raise Invalid(field, f"cannot read {_shown(value)}; write {_EXAMPLES.get(name, 'a whole number')}")
        exact = int(number.to_integral_value(ROUND_CEILING))
    if exact > limits.AMOUNT:
        raise Invalid(field, f"{_shown(value)} is too large; check its unit", "limit")
    if name == "memory" and 0 < exact < MIB:
        raise Invalid(field, f'{_shown(value)} is under 1 MiB, as a bare number is bytes; write a unit, as in "4Gi"')
    return exact


def amounts(resources: Mapping[str, int | float | str], field: str = "resources") -> Amounts:
    """A message's `resources`, in inner units."""
    if len(resources) > limits.RESOURCE_NAMES:
        raise Invalid(field, f"name at most {limits.RESOURCE_NAMES} resources", "limit")
    found = []
    for name in sorted(resources):
        if name not in _UNITS and name.lower() in ("cpu", "cpus", "gpu", "gpus", "mem", "memory"):
            raise Invalid(f"{field}.{name}", f"would be a custom resource; {suggest(name, list(_UNITS))}")
        exact = amount(name, resources[name], f"{field}.{name}")
        if exact:
            found.append((name, exact))
    return tuple(found)


def container_amounts(resources: Mapping[str, int | float | str], field: str = "resources") -> Amounts:
    """What one container asks for."""
    found = amounts(resources, field)
    if not found:
        raise Invalid(field, 'asks for nothing; name some, as in {"cpu": 1}')
    for name, exact in found:
        if name == "gpu" and exact > MILLI and exact % MILLI:
            raise Invalid(f"{field}.gpu", "ask for whole devices, or for a fraction under 1")
    return found


def duration_ms(value: int | float | str, field: str) -> int:
    """Seconds, or text such as "1h30m"."""
    length = _read_duration(value.strip().lower()) if isinstance(value, str) else min(value, limits.DURATION_MS) * 1000
    if not length >= 0:  # TOML can spell NaN
        raise Invalid(field, f'cannot read {_shown(value)}; write seconds, or a duration such as "90s" or "1h30m"')
    if length > limits.DURATION_MS:
        raise Invalid(field, f"{_shown(value)} is over 100 years; check its unit", "limit")
    return max(1, round(length)) if length else 0


def _read_duration(text: str) -> float:
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return float(text) * 1000
    length, position = 0.0, 0
    while True:
        match = _SPAN.match(text, position)
        if match is None or match[2] not in _TIME_UNITS:
            return -1.0
        length += float(match[1]) * _TIME_UNITS[match[2]]
        position = match.end()
        if position == len(text):
            return length


def instant_ms(value: int | float | str, now_ms: int, field: str) -> int:
    """Seconds since the epoch, RFC 3339 with an offset, or a duration after "+"."""
    fix = 'write seconds since the epoch, a time with its offset such as "2030-01-31T09:00:00Z", or "+1h"'
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("+"):
            return now_ms + duration_ms(text[1:], field)
        if re.fullmatch(_NUMBER, text, re.ASCII):
            return instant_ms(float(text), now_ms, field)
        try:
            moment = datetime.fromisoformat(text.upper())
        except ValueError:
            raise Invalid(field, f"cannot read {_shown(value)}; {fix}") from None
        if moment.tzinfo is None:
            raise Invalid(field, f"{_shown(value)} has no time zone; {fix}")
        return instant_ms(moment.timestamp(), now_ms, field)
    if not 0 <= value <= LAST_INSTANT_MS // 1000:
        raise Invalid(field, f"{_shown(value)} is out of range; {fix}")
    return round(value * 1000)


def outward(name: str, exact: int) -> int | float:
    """An amount as outputs give it: cores, bytes, devices."""
    if name != "cpu" and name != "gpu":
        return exact
    if exact % MILLI:
        return exact / MILLI
    return exact // MILLI


def in_words(name: str, exact: int) -> str:
    """An amount as a sentence gives it: "8 GPUs", "1.5 GiB of memory"."""
    if name == "memory":
        return f"{size_in_words(exact)} of memory"
    unit = {"cpu": "core", "gpu": "GPU"}.get(name)
    return f"{outward(name, exact):,} " + (name if unit is None else unit if exact == MILLI else unit + "s")


def size_in_words(size: int) -> str:
    power = min(5, max(0, size.bit_length() - 1) // 10)
    return f"{round(size / 1024**power, 2):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def duration_in_words(length_ms: int) -> str:
    """The two largest units, as in "1h30m"."""
    if length_ms < 60_000:
        return f"{length_ms / 1000:g}s"
    seconds = length_ms // 1000
    parts = [(seconds // 86_400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "m"), (seconds % 60, "s")]
    first = next(i for i, part in enumerate(parts) if part[0])
    return "".join(f"{number}{unit}" for number, unit in parts[first : first + 2] if number)


def instant_in_words(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
