"""Alibaba's GPU cluster trace of 2023: a list of nodes and a list of tasks, as CSV."""

import csv
import io
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treadle.core.values.quantities import MIB, outward
from treadle.errors import TreadleError
from treadle.files import File, name_of, read_text
from treadle.replay.importers.records import TRACE_BYTES, Event, Note, ignore, number

APP = "openb"
MODEL = "gpu.model"
OFFERED = 1.3
"""The packing experiment asks for this share of the cluster's GPUs."""
MOST_OFFERS = 1_000_000

_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_TASK_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")


class Task(NamedTuple):
    name: str
    fields: Event
    gpu_milli: float
    at: float
    runtime: float | None


class Row:
    """One line of a list. Its errors name the file, the line and the column."""

    def __init__(self, place: str, line: int, cells: dict[str, str]) -> None:
        self.place, self.line, self.cells = place, line, cells

    def fault(self, column: str, fault: str) -> TreadleError:
        return TreadleError(f"{self.place}:{self.line}: {column}: {fault}")

    def text(self, column: str) -> str:
        if not (text := self.cells.get(column)):
            raise self.fault(column, "it is empty; fill it in")
        return text

    def amount(self, column: str) -> int:
        text = self.text(column)
        value = number(text, self.place, self.line, column)
        # Where a point separates thousands, "32.000" is not 32.
        if value < 0 or not isinstance(value, int) or re.search(r"\.\d{3}$", text):
            raise self.fault(column, f'cannot use "{text[:40]}"; write a whole number, 0 or more, with digits alone')
        return value

    def time(self, column: str) -> int | None:
        return self.amount(column) if self.cells.get(column) else None


def convert(paths: Iterable[File], packing: bool = False, seed: int = 1, note: Note = ignore) -> Iterator[Event]:
    """The nodes, then the tasks: at their own times, or with `packing` as in the paper's experiment."""
    nodes: dict[str, Event] = {}
    tasks: dict[str, Task] = {}
    for row in (row for path in paths for row in _rows(path)):
        column, known = ("sn", nodes) if "sn" in row.cells else ("name", tasks)
        if (name := row.text(column)) in known:
            raise row.fault(column, f'"{name[:80]}" comes twice; give one list of nodes and one list of tasks')
        if column == "sn":
            nodes[name] = _node(row)
        else:
            tasks[name] = _task(row)
    if not packing:
        if not nodes:
            note("no list of nodes was given, so the file has requests alone")
        yield from nodes.values()
        for task in sorted(tasks.values(), key=lambda task: task.at):
            yield _request(task, task.name, task.at) | ({} if task.runtime is None else {"runtime": task.runtime})
        return
    fleet = [node for node in nodes.values() if "gpu" in node["resources"]]
    offers = _offers(list(tasks.values()), 1000 * sum(node["resources"]["gpu"] for node in fleet), random.Random(seed))
    yield from fleet
    copies: Counter[str] = Counter()
    for at, task in enumerate(offers):
        copies[task.name] += 1
        name = task.name if copies[task.name] == 1 else f"{task.name}/{copies[task.name]}"
        yield _request(task, name, at)
        yield {"type": "cancel", "at": at + 1, "app": APP, "id": name, "keep_running": True}


def _offers(tasks: list[Task], capacity_milli: int, rng: random.Random) -> list[Task]:
    """The tasks shuffled, then cut short or lengthened with random copies until they ask for `OFFERED`."""
    asked = sum(task.gpu_milli for task in tasks)
    if not capacity_milli or not asked:
        raise TreadleError("--packing needs a list of nodes that have GPUs, and a list of tasks that ask for some")
    goal = OFFERED * capacity_milli
    if len(tasks) * goal / asked > MOST_OFFERS:
        raise TreadleError(f"--packing would offer over {MOST_OFFERS:,} tasks; use fewer nodes or larger tasks")
    offers = rng.sample(tasks, len(tasks))
    while asked > goal:
        asked -= offers.pop().gpu_milli
    while asked + (copy := rng.choice(tasks)).gpu_milli <= goal:
        asked += copy.gpu_milli
        offers.append(copy)
    return offers


def _rows(path: File) -> Iterator[Row]:
    place = name_of(path)
    text = read_text(path, TRACE_BYTES)
    # Whatever stands above the header is a title. The header shows the separator too.
    header = re.search(r'^[^\r\n]{0,999}?([,;\t|]) *"? *(?:cpu|memory)[ _-]mi', text[: 1 << 16], re.I | re.M)
    if header is None:
        fix = f"a list of nodes has {', '.join(_NODE_COLUMNS)}; a list of tasks has {', '.join(_TASK_COLUMNS)}"
        raise TreadleError(f"{place}: found no header; {fix}")
    above = text.count("\n", 0, header.start())
    reader = csv.reader(io.StringIO(text[header.start() :], newline=""), delimiter=header[1], skipinitialspace=True)
    try:
        columns = [re.sub(r"[ -]", "_", cell.strip().lower()) for cell in next(reader)]
        for column in _NODE_COLUMNS if "sn" in columns else _TASK_COLUMNS:
            if columns.count(column) != 1:
                raise TreadleError(f'{place}:{above + 1}: the header needs one column "{column}"')
        named = max(position for position, column in enumerate(columns, 1) if column)
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            line = above + reader.line_num
            if any(cells[len(columns) :]) or (any(cells) and len(cells) < named):
                raise TreadleError(f"{place}:{line}: it has {len(cells)} cells, and the header has {named}")
            if any(cells):
                yield Row(place, line, dict(zip(columns, cells, strict=False)))
    except csv.Error as error:
        raise TreadleError(f"{place}:{above + reader.line_num}: not CSV: {error}") from None


def _resources(row: Row, gpu_milli: int) -> dict[str, int | float]:
    exact = {"cpu": row.amount("cpu_milli"), "memory": row.amount("memory_mib") * MIB, "gpu": gpu_milli}
    return {name: outward(name, amount) for name, amount in exact.items() if amount}


def _node(row: Row) -> Event:
    event: Event = {"type": "heartbeat", "node": row.text("sn"), "resources": _resources(row, 1000 * row.amount("gpu"))}
    if model := row.cells.get("model"):
        event["labels"] = {MODEL: model}
    return event


def _task(row: Row) -> Task:
    devices, share = row.amount("num_gpu"), row.amount("gpu_milli")
    if share > 1000 or (devices > 1 and share != 1000):
        raise row.fault("gpu_milli", f"{share} thousandths of {devices} GPUs; use up to 1000 of one, or 1000 of each")
    fields: Event = {"resources": _resources(row, devices * share)}
    if models := sorted({model.strip() for model in row.cells.get("gpu_spec", "").split("|")} - {""}):
        if not all(re.fullmatch(r"[\w .+/-]+", model) for model in models):
            raise row.fault("gpu_spec", 'write the names of models, with "|" between them')
        quoted = ", ".join(f'"{model}"' for model in models)
        fields["where"] = f"{MODEL} in ({quoted})"
    created, started, deleted = row.time("creation_time") or 0, row.time("scheduled_time"), row.time("deletion_time")
    runtime = None if deleted is None else max(0, deleted - (created if started is None else started))
    return Task(row.text("name"), fields, devices * share, created, runtime)


def _request(task: Task, name: str, at: float) -> Event:
    return {"type": "request", "at": at, "app": APP, "id": name, **task.fields}
