"""Reports as rows of text, which the terminal and the HTML page both show. Several reports stand side by side."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from treadle.core.values.quantities import duration_in_words
from treadle.replay.report import Queue, Report, Resource, Waits

Reports = dict[str, Report]
"""By column heading. A simulation has one, under no heading."""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[object]]


def seconds(length: float) -> str:
    return duration_in_words(round(length * 1000))


def percent(share: float) -> str:
    return f"{share:.2%}".replace(".00%", "%")


def tables(reports: Reports, file: str = "") -> list[Table]:
    """All that the reports hold. `file` names the event file, to which rejections point."""
    found = [_summary(reports), _queues(reports), _waiting(reports), _rejections(reports, file)]
    if len(reports) == 1:
        found[1:] = [Table(title, header[1:], [row[1:] for row in rows]) for title, header, rows in found[1:]]
    return [table for table in found if table.rows]


def _summary(reports: Reports) -> Table:
    figures = [dict(_figures(report)) for report in reports.values()]
    names = dict.fromkeys(name for one in sorted(figures, key=len, reverse=True) for name in one)
    rows: list[list[object]] = [[name, *(one.get(name) for one in figures)] for name in names]
    return Table("", ["", *reports], [row for row in rows if any(row[1:])])


def _figures(report: Report) -> Iterator[tuple[str, str | None]]:
    requests, containers, waits = report.requests, report.containers, report.waits
    yield "duration", seconds(report.duration)
    yield "nodes", f"{report.nodes:,}"
    statuses = {"succeeded": requests.succeeded, "failed": requests.failed, "cancelled": requests.cancelled}
    yield "requests", _counts({"accepted": requests.accepted, **statuses}) or "0"
    yield "rejected", f"{report.rejected:,}" if report.rejected else None
    yield "placed", f"{containers.placed:,}" + (f" ({containers.restarted:,} again)" if containers.restarted else "")
    yield "ended", _counts(containers.ended) or None
    yield "at the end", f"{containers.running:,} running, {containers.waiting:,} waiting"
    yield "mean wait", _wait(waits, lambda w: w.mean)
    yield "median wait", _wait(waits, lambda w: w.median)
    yield "95% within", _wait(waits, lambda w: w.p95)
    yield "longest wait", _wait(waits, lambda w: w.longest)
    yield "mean slowdown", None if report.slowdown is None else f"{report.slowdown:,.2f}"
    yield "locality", ", ".join(f"{percent(share)} {level}" for level, share in report.locality.items()) or None
    for name, resource in report.resources.items():
        yield f"{name} allocated", _allocated(resource)


def _allocated(resource: Resource) -> str:
    return f"{percent(resource.mean)} mean, {percent(resource.peak)} peak, {percent(resource.final)} at the end"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)


def _wait(waits: Waits | None, figure: Callable[[Waits], float]) -> str | None:
    return None if waits is None else seconds(figure(waits))


def _queues(reports: Reports) -> Table:
    header = ["run", "queue", "placed", "waiting", "preempted", "mean wait", "longest", "slowdown", "share", "at end"]
    names = sorted({name for report in reports.values() for name in report.queues})
    rows: list[list[object]] = [
        [run, name, *_queue(report.queues[name])]
        for name in names
        for run, report in reports.items()
        if name in report.queues
    ]
    return Table("Queues", header, rows)


def _queue(queue: Queue) -> list[object]:
    waits = [_wait(queue.waits, lambda w: w.mean), _wait(queue.waits, lambda w: w.longest)]
    shares = [percent(queue.share), percent(queue.final_share)]
    return [queue.placed, queue.waiting, queue.preempted, *waits, queue.slowdown, *shares]


def _waiting(reports: Reports) -> Table:
    rows: list[list[object]] = [
        [run, w.code, w.requests, w.containers, f"{w.app}/{w.request}", seconds(w.longest), w.message]
        for run, report in reports.items()
        for w in report.waiting
    ]
    return Table("Still waiting", ["run", "code", "requests", "containers", "oldest", "for", "why"], rows)


def _rejections(reports: Reports, file: str) -> Table:
    rows: list[list[object]] = []
    for run, report in reports.items():
        for rejection in report.rejections:
            source = rejection.source
            place = f"{source.topic}@{source.offset}" if source.line is None else f"{file}:{source.line}"
            rows.append([run, place, rejection.code, rejection.message])
        if more := report.rejected - len(report.rejections):
            rows.append([run, f"{more:,} more", None, "--events writes them all"])
    return Table("Rejected", ["run", "where", "code", "why"], rows)
