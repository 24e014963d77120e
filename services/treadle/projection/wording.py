"""Events as sentences."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from treadle.core.values.quantities import MILLI, duration_in_words, in_words, instant_in_words
from treadle.projection.events import Event

Detail = dict[str, Any]

_WINDOW_STEPS: Final = {"near": "is near", "open": "opens", "lent": "lends its unused room", "empty": "finds it empty"}
_ENDINGS: Final = {
    "finished": "finished",
    "failed": "failed",
    "cancelled": "was cancelled",
    "preempted": "was preempted",
    "node_lost": "was lost with its node",
    "drained": "was stopped by a drain",
    "timeout": "ran out of max_runtime",
    "gang_broken": "was stopped with its gang",
    "unknown": "ended while the journal was trimmed",
}
_PLAIN: Final = {
    "pause": "paused the scheduler",
    "resume": "resumed the scheduler",
    "undrain": "put the node back into service",
    "forget": "forgot the node",
    "drained": "the node is empty",
    "lost": "the node is lost",
    "silenced": "the node is silent, and takes nothing new",
    "repeated": "the request came again; nothing new starts",
    "promoted": "has waited promote_after, and now goes before shorter requests",
    "maintenance_cancelled": "its maintenance is withdrawn",
}


def resources_in_words(resources: Mapping[str, float]) -> str:
    exact = {name: round(value * (MILLI if name in ("cpu", "gpu") else 1)) for name, value in resources.items()}
    return ", ".join(in_words(name, value).removesuffix(" of memory") for name, value in exact.items())


def labels_in_words(labels: Mapping[str, object]) -> str:
    return " ".join(key if value == "" else f"{key}={value}" for key, value in labels.items())


def _some(names: Any) -> str:
    names = list(names)
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _fields(detail: Detail, *names: str) -> list[str]:
    return [
        f"{name} {_some(detail[name]) if isinstance(detail[name], list) else detail[name]}"
        for name in names
        if name in detail
    ]


def _accepted(detail: Detail) -> str:
    words = [f"{detail['count']:,} x {resources_in_words(detail['resources'])}", *_fields(detail, "queue", "user")]
    words += _fields(detail, "priority", "where", "nodes", "racks", "reservation", "env")
    return "; ".join(words + ([" ".join(detail["command"])[:80]] if "command" in detail else []))


def _allocated(detail: Detail) -> str:
    words = [f"started index {detail['index']}"] + _fields(detail, "attempt") * (detail["attempt"] > 1)
    return ", ".join(words + [f"{name} {detail[name]}" for name in ("gpus", "locality") if name in detail])


def _released(detail: Detail) -> str:
    words = _ENDINGS[detail["reason"]] + (f" with exit code {detail['exit_code']}" if detail.get("exit_code") else "")
    return words + ("; it will run again" if detail["requeued"] else "")


def _label(detail: Detail) -> str:
    words = [f"set {labels_in_words(detail['set'])}"] if "set" in detail else []
    return "; ".join(words + _fields(detail, "remove", "reset"))


def _node(detail: Detail) -> str:
    words = [resources_in_words(detail["total"])] if "total" in detail else []
    words += [f"labels {labels_in_words(detail['labels'])}"] if detail.get("labels") else []
    return "; ".join(words + _fields(detail, "rack", "status", "boot")) or "it reports other labels, or another address"


def _restrict(detail: Detail) -> str:
    lists = [
        f"{name} {' and '.join(_fields(detail[name], 'nodes', 'racks'))}"
        for name in ("allow", "deny")
        if name in detail
    ]
    return "; ".join(lists) or "lifted the app's allow and deny lists"


def _cancel(detail: Detail) -> str:
    if "containers" in detail:
        return f"stop {_some(detail['containers'])}"
    return "cancel, and keep what runs" if detail.get("keep_running") else "cancel"


def _span(detail: Detail) -> str:
    return f"{instant_in_words(detail['start_ms'])} for {duration_in_words(detail['end_ms'] - detail['start_ms'])}"


def _planned(detail: Detail) -> str:
    return f"reservation {detail['id']}: " + _some(f"stage {one['stage']} at {_span(one)}" for one in detail["planned"])


_SENTENCES: Final[dict[str, Callable[[Detail], str]]] = {
    "accepted": _accepted,
    "allocated": _allocated,
    "released": _released,
    "finished": lambda d: str(d["status"]),
    "waiting": lambda d: f"{d['code']}: {d['message']}",
    "rejected": lambda d: f"{d.get('input', 'input')} is {d['code']}: {d['message']}",
    "stopping": lambda d: f"{d['reason']}; must end by {instant_in_words(round(d['deadline'] * 1000))}",
    "preempting": lambda d: f"stops {_some(d['victims'])} to make room on {_some(d['nodes'])}",
    "withdrawn": lambda d: f"nothing more starts; {d['waiting']:,} waited",
    "relaxed": lambda d: "locality_wait is up: " + ("its racks are open" if d["locality"] == "rack" else "all is open"),
    "resize": lambda d: f"count {d['count']:,}",
    "release": lambda d: "said that it has ended",
    "cancel": _cancel,
    "restrict": _restrict,
    "label": _label,
    "drain": lambda d: ", ".join(["drain", *_fields(d, "timeout", "start", "end")]),
    "configure": lambda d: (
        "a new configuration"
        + "".join(f"; {w}" for w in _fields({"queues": list(d["config"].get("queues", ["default"]))}, "queues"))
    ),
    "joined": _node,
    "changed": _node,
    "reserve": lambda d: f"asked for reservation {d['id']}",
    "unreserve": lambda d: f"withdrew reservation {d['id']}",
    "granted": _planned,
    "moved": _planned,
    "repacked": lambda d: f"reservation {d['id']}: stage {d['stage']} has other nodes",
    "displaced": lambda d: f"reservation {d['id']} gives up room on {_some(d['nodes'])}",
    "dropped": lambda d: f"reservation {d['id']}: {d['message']}",
    "stage_advanced": lambda d: f"reservation {d['id']}: stage {d['stage']} {_WINDOW_STEPS.get(d['step'], 'is over')}",
    "maintenance_planned": lambda d: f"maintenance at {_span(d)}",
    "maintenance_advanced": lambda d: f"maintenance {_WINDOW_STEPS.get(d['step'], 'is over')}",
    "gap": lambda d: f"entries {d['first']:,} to {d['last']:,} were trimmed; what follows at once is from a snapshot",
}


TYPES: Final = sorted([*_SENTENCES, *_PLAIN])


def sentence(event: Event) -> str:
    return _SENTENCES[event.type](event.detail) if event.type in _SENTENCES else _PLAIN.get(event.type, "")


def subject(event: Event) -> str:
    """As in "etl/maps c7 on n1"."""
    what = " ".join(filter(None, ["/".join(filter(None, [event.app, event.request])), event.container]))
    return " on ".join(filter(None, [what, event.node]))


def cause_words(event: Event, cause: Event | None) -> str | None:
    """`cause` is the event that led to it, with its own cause already in words."""
    named: str | None = event.detail.get("for") or event.detail.get("cause")
    if named is not None or cause is None:
        return named
    if cause.type == "stopping":
        return cause.cause
    words = " ".join(filter(None, [cause.type, subject(cause)]))
    words += f" ({cause.message})" if cause.type in ("label", "changed", "resize", "restrict") else ""
    words += f" by {cause.by}" if cause.by else ""
    return f"woken by {words}" if event.type == "allocated" else words
