"""YARN's `capacity-scheduler.xml` as a configuration.

YARN gives a queue's capacity and maximum as shares of its parent's, and Treadle as shares of the cluster. Each
setting is taken out of `Properties` as it is carried over, so what is left at the end is what could not be.
"""

import math
import re
from typing import Any
from xml.etree import ElementTree

import msgspec
import tomli_w

from treadle.core.values.quantities import Invalid
from treadle.core.values.settings import Settings
from treadle.errors import TreadleError
from treadle.files import TOML_BYTES, File, name_of, read_text
from treadle_schemas import limits
from treadle_schemas.config import Config

PREFIX = "yarn.scheduler.capacity."

_NUMBER = r"\d{1,15}(?:\.\d{0,20})?"
_RESOURCES = {"vcores": "cpu", "yarn.io/gpu": "gpu"}
_AS_IN_TREADLE = {
    "state": "running",
    "ordering-policy": "fifo",
    "maximum-application-lifetime": "-1",
    "default-application-lifetime": "-1",
    "user-limit-factor": "-1",
    "maximum-capacity": "-1",
    "minimum-user-limit-percent": "100",
}
_ADVICE = {
    r"acl_": "access is set by the bus's ACLs and the gateway's token",
    r"locality.*delay": "YARN counts offers; set locality_wait, which is a time",
    r"maximum-am-resource": "drivers have no quota of their own",
    r"maximum-applications|max-parallel-apps": "any number of apps may wait; limit resources with max or user_max",
    r"resource-calculator": "shares are always by dominant resource",
    r"queue-mapping|mapping-rule": "a request names its own queue",
    r"per-node-heartbeat|schedule-asynchronously": "placement does not wait for heartbeats",
    r"reservable|reservation": "every queue takes reservations",
    r"node-labels": "confine a queue with where, and keep others out with exclusive",
    r"preemption": "every guarantee is taken back by preemption",
    r"\.state$": "a queue cannot be stopped; remove it once it is empty",
}


class Properties:
    """The file's settings, without their prefix. As in Hadoop, the last of two values wins."""

    def __init__(self, path: File) -> None:
        self.place = name_of(path)
        self.left: dict[str, str] = {}
        self.notes: list[str] = []
        try:
            root = ElementTree.fromstring(read_text(path, TOML_BYTES).lstrip())
        except ElementTree.ParseError as error:
            raise TreadleError(f"{self.place}: not XML: {error}") from None
        for item in root.iterfind(".//{*}property"):
            key, value = ((item.findtext(f"{{*}}{part}") or item.get(part, "")).strip() for part in ("name", "value"))
            key = key.removeprefix(PREFIX)
            if self.left.get(key, value) != value:
                self.notes.append(f"{key} is set twice: {value} is used, as in YARN, and {self.left[key]} is not")
            self.left[key] = value
        if root.find(".//{*}include") is not None:
            self.notes.append("included files are not read; paste their properties in")

    def take(self, key: str, pattern: str) -> str | None:
        """A setting's value if it has this form. It then counts as carried over."""
        return self.left.pop(key) if re.fullmatch(pattern, self.left.get(key, ""), re.ASCII) else None

    def amounts(self, key: str) -> dict[str, int | str] | None:
        """An absolute capacity, such as `[memory=10240,vcores=12]`, where memory is in MiB by default."""
        pair = r"\s*[\w./-]+\s*=\s*\d{1,15}\s*(?:[KMGT]i?)?\s*"
        if not (text := self.take(key, rf"\[{pair}(?:,{pair})*\]")):
            return None
        found: dict[str, int | str] = {}
        for name, digits, unit in re.findall(r"([\w./-]+)\s*=\s*(\d+)\s*(\w*)", text):
            if name in ("memory", "memory-mb"):
                found["memory"] = digits + (unit or "Mi")
            else:
                found[_RESOURCES.get(name, name)] = digits + unit if unit else int(digits)
        return found


def convert(path: File) -> tuple[str, list[str]]:
    """The configuration as TOML, and a line for each setting that it lacks or changes."""
    properties = Properties(path)
    if not properties.left.get("root.queues"):
        raise TreadleError(f"{properties.place}: {PREFIX}root.queues is not set; is this a capacity-scheduler.xml?")
    table: dict[str, Any] = {}
    if properties.take("node-locality-delay", "0|-1"):
        table["locality_wait"] = 0
    properties.take("root.capacity", r"100(\.0*)?")
    queues = table["queues"] = {}
    _add_children(properties, "root", 1.0, 1.0, queues)
    try:
        Settings(msgspec.convert(table, Config), 0)
    except (Invalid, msgspec.ValidationError) as error:
        raise TreadleError(f"{properties.place}: its queues make no valid configuration: {error}") from None
    notes = [*properties.notes, *_left_over(properties, queues)]
    if any("guarantee" in queue for queue in queues.values()):
        notes.append("changed: a guarantee is taken back by preemption; delete those lines if YARN's monitor was off")
    if any("user_max" not in queue for queue in queues.values()):
        notes.append("changed: one user may fill a queue that has no user_max; YARN's default stops at its capacity")
    return tomli_w.dumps(table), notes


def _add_children(
    properties: Properties, parent: str, share: float | None, ceiling: float | None, queues: dict[str, Any]
) -> None:
    """`share` and `ceiling` are the parent's, of the cluster; None where it has amounts instead."""
    names = dict.fromkeys(filter(None, map(str.strip, properties.left.pop(f"{parent}.queues", "").split(","))))
    if names and parent.count(".") >= limits.QUEUE_DEPTH:
        raise TreadleError(f"{properties.place}: {parent}: queues nest at most {limits.QUEUE_DEPTH} deep")
    capacities = {name: properties.take(f"{parent}.{name}.capacity", f"{_NUMBER}[w%]?") for name in names}
    weights = {name: float(text.rstrip("w%")) for name, text in capacities.items() if text}
    total = sum(weights.values())
    # Weights divide all that the parent has. Percentages that add up to more are scaled down to it.
    whole = total if any(text and text.endswith("w") for text in capacities.values()) else max(total, 100)
    if whole > 100.001 and not any(text and text.endswith("w") for text in capacities.values()):
        properties.notes.append(f"changed: the capacities under {parent} add up to {total:g}, and are scaled to 100")
    for name in names:
        key = f"{parent}.{name}"
        queue = queues[key.removeprefix("root.")] = {}
        own_share = None if share is None or name not in weights else share * weights[name] / (whole or 1)
        if name in weights:
            queue["weight"] = max(weights[name], 0.001)
        if guarantee := properties.amounts(f"{key}.capacity") or (own_share and _percent(own_share)):
            queue["guarantee"] = guarantee
        elif own_share is None and name in weights:
            properties.notes.append(f"changed: {key}.capacity is a weight alone, as its parent's is no percentage")
        own_ceiling = _add_limits(properties, key, own_share, ceiling, queue)
        _add_children(properties, key, own_share, own_ceiling, queues)


def _add_limits(
    properties: Properties, key: str, share: float | None, ceiling: float | None, queue: dict[str, Any]
) -> float | None:
    """Returns the queue's own ceiling."""
    if amounts := properties.amounts(f"{key}.maximum-capacity"):
        queue["max"], ceiling = amounts, None
    elif ceiling is not None and (most := properties.take(f"{key}.maximum-capacity", _NUMBER)) and float(most) < 100:
        ceiling *= float(most) / 100
        queue["max"] = _percent(ceiling)
    if share and (factor := properties.take(f"{key}.user-limit-factor", _NUMBER)):
        queue["user_max"] = _percent(min(1, share * float(factor)))
    if lifetime := properties.take(f"{key}.maximum-application-lifetime", r"[1-9]\d{0,8}"):
        queue["max_runtime"] = int(lifetime)
        properties.notes.append(f"changed: {key}.maximum-application-lifetime limits each container, from its start")
    if label := properties.take(f"{key}.default-node-label-expression", r"[A-Za-z][\w-]*"):
        queue["where"] = label
    return ceiling


def _percent(share: float) -> str:
    """Rounded down, so that children never add up to more than their parent."""
    return f"{math.floor(share * 1e6 + 1e-6) / 1e4:g}%"


def _left_over(properties: Properties, queues: dict[str, Any]) -> list[str]:
    notes = []
    for key, value in properties.left.items():
        owner, _, setting = key.rpartition(".")
        declared = owner == "root" or owner.removeprefix("root.") in queues
        if not value or (declared and _AS_IN_TREADLE.get(setting) == value.lower()):
            continue
        advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, key)), None)
        if advice is None and owner.startswith("root.") and not declared:
            advice = f"{owner} is not among its parent's queues"
        notes.append(f"not carried over: {PREFIX}{key} = {value} ({advice or 'Treadle has no such setting or value'})")
    return notes
