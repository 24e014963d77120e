"""The Standard Workload Format of the Parallel Workloads Archive. A processor is a one-core node, and a job a gang."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from treadle.errors import TreadleError
from treadle.files import File, name_of, read_text
from treadle.replay.importers.records import TRACE_BYTES, Event, Note, declare_queues, ignore, number
from treadle_schemas import limits

_FIELDS = 18
_COLUMNS = {"job": 0, "submit": 1, "runtime": 3, "allocated": 4, "requested": 7, "limit": 8, "user": 11, "queue": 14}
_SIZE = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*(\d{1,9})\b", re.IGNORECASE | re.ASCII)


class Job(NamedTuple):
    """A negative value is unknown."""

    job: float
    submit: float
    runtime: float
    allocated: float
    requested: float
    limit: float
    user: float
    queue: float

    @property
    def processors(self) -> int:
        return int(self.requested if self.requested > 0 else self.allocated)


def convert(path: File, processors: int | None = None, queues: bool = False, note: Note = ignore) -> Iterator[Event]:
    """The machine and its jobs. `processors` overrides the header; with `queues`, each job keeps its own queue."""
    sizes, read = _read(path)
    processors = processors or sizes.get("maxprocs") or sizes.get("maxnodes")
    if not processors:
        raise TreadleError(f'{name_of(path)}: the header has no "; MaxProcs: N"; give the size with --processors')
    if processors > limits.NODES:
        raise TreadleError(f"{name_of(path)}: {processors:,} processors are over the limit of {limits.NODES:,} nodes")
    jobs = [job for job in read if job.submit >= 0 and job.runtime >= 0 and job.processors > 0]
    jobs.sort(key=lambda job: job.submit)
    remarks = {
        "left out, as the submit time, runtime or size is unknown": len(read) - len(jobs),
        "will be stopped at the requested time, which they overran": sum(0 < j.limit < j.runtime for j in jobs),
        "will never start, as they are larger than the machine": sum(j.processors > processors for j in jobs),
    }
    for remark, count in remarks.items():
        if count:
            note(f"{count:,} of {len(read):,} jobs: {remark}")
    if queues:
        yield from declare_queues(f"q{job.queue}" for job in jobs if job.queue >= 0)
    for i in range(processors):
        yield {"type": "heartbeat", "node": f"p{i}", "resources": {"cpu": 1}}
    seen: Counter[float] = Counter()
    for job in jobs:
        seen[job.job] += 1
        yield _request(job, f"{job.job}" if seen[job.job] == 1 else f"{job.job}-{seen[job.job]}", queues)


def _read(path: File) -> tuple[dict[str, int], list[Job]]:
    place = name_of(path)
    sizes: dict[str, int] = {}
    jobs = []
    for line, text in enumerate(io.StringIO(read_text(path, TRACE_BYTES), newline=None), 1):
        if size := _SIZE.match(text.lstrip()):
            sizes.setdefault(size[1].lower(), int(size[2]))
        if cells := text.partition(";")[0].split():
            if len(cells) < _FIELDS:
                fix = 'separate them with spaces, and start a comment with ";"'
                raise TreadleError(f"{place}:{line}: a job has {_FIELDS} fields, and this line has {len(cells)}; {fix}")
            jobs.append(Job(*[number(cells[column], place, line, name) for name, column in _COLUMNS.items()]))
    if not jobs:
        raise TreadleError(f"{place}: it holds no job")
    return sizes, jobs


def _request(job: Job, name: str, queues: bool) -> Event:
    event: Event = {"type": "request", "at": job.submit, "app": "swf", "id": name, "count": job.processors}
    event |= {"resources": {"cpu": 1}, "gang": True, "runtime": job.runtime}
    if job.limit > 0:
        event["max_runtime"] = job.limit
    if job.user >= 0:
        event["user"] = f"u{job.user}"
    if queues and job.queue >= 0:
        event["queue"] = f"q{job.queue}"
    return event
