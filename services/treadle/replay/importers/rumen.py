"""Hadoop's Rumen traces and topologies. A job is an app, and each task a request that prefers its input's replicas."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from treadle.errors import TreadleError
from treadle.files import File, name_of, read_text
from treadle.replay.importers.records import TRACE_BYTES, Event, Note, declare_queues, ignore
from treadle_schemas.decode import explain

NODE = {"cpu": 10, "memory": "10Gi"}
CONTAINER = {"cpu": 1, "memory": "1Gi"}
"""Rumen records no sizes. These two are what YARN's load simulator assumes."""

_PRIORITIES = {"VERY_LOW": -2, "LOW": -1, "HIGH": 1, "VERY_HIGH": 2}
_SPACE = re.compile(r"\s*")
Time = Annotated[int, Meta(ge=-1, le=1 << 53)]


class Location(Struct):
    layers: list[str]


class Attempt(Struct, rename="camel"):
    start_time: Time = -1
    finish_time: Time = -1
    result: str | None = None
    host_name: str | None = None


class Task(Struct, rename="camel"):
    id: str = msgspec.field(name="taskID")
    attempts: list[Attempt] | None = None
    preferred_locations: list[Location] | None = None

    def attempt(self) -> Attempt | None:
        """The attempt that succeeded, else the last that took any time."""
        timed = [attempt for attempt in self.attempts or () if 0 < attempt.start_time < attempt.finish_time]
        return next((attempt for attempt in timed if attempt.result == "SUCCESS"), timed[-1] if timed else None)


class Job(Struct, rename="camel"):
    id: str = msgspec.field(name="jobID")
    submit_time: Annotated[int, Meta(ge=0, le=1 << 53)]
    user: str | None = None
    queue: str | None = None
    priority: str | None = None
    map_tasks: list[Task] = []
    reduce_tasks: list[Task] = []


class Place(Struct):
    """A topology: the root, its racks, and their hosts."""

    name: str
    children: "list[Place] | None" = None


def convert(paths: Iterable[File], node: Mapping[str, object] = NODE, note: Note = ignore) -> Iterator[Event]:
    """Traces, and at most one topology, in any order. Without one, the nodes are the hosts that the traces name."""
    jobs: list[Job] = []
    racks: dict[str, str] = {}
    for record in (record for path in paths for record in _records(path)):
        if isinstance(record, Job):
            jobs.append(record)
        else:
            racks |= {host.name: rack.name for rack in record.children or () for host in rack.children or ()}
    if not racks:
        racks = dict(sorted(_hosts(jobs)))
        note(f"no topology was given, so the nodes are the {len(racks):,} hosts that the trace names")
    origin_ms = min((job.submit_time for job in jobs), default=0)
    requests = [request for job in jobs for request in _requests(job, origin_ms)]
    tasks = sum(len(job.map_tasks) + len(job.reduce_tasks) for job in jobs)
    if len(requests) < tasks:
        note(f"{tasks - len(requests):,} of {tasks:,} tasks: left out, as no attempt of theirs has a duration")
    yield from declare_queues(request["queue"] for request in requests if "queue" in request)
    for host, rack in racks.items():
        yield {"type": "heartbeat", "node": _plain(host), "rack": _plain(rack), "resources": node}
    yield from sorted(requests, key=lambda request: request["at"])


def _records(path: File) -> Iterator[Job | Place]:
    """Rumen writes JSON objects one after another."""
    text = read_text(path, TRACE_BYTES)
    position = _skip_space(text, 0)
    if position == len(text):
        raise TreadleError(f"{name_of(path)}: it holds no job and no topology")
    shape: Any = Job
    while position < len(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, position)
            for record in value if isinstance(value, list) else [value]:
                shape = Place if isinstance(record, dict) and "children" in record else Job
                # Through JSON, which refuses the lone surrogates that Python's own reader lets pass.
                yield msgspec.json.decode(msgspec.json.encode(record), type=shape)
        except json.JSONDecodeError as error:
            raise TreadleError(
                f"{name_of(path)}:{error.lineno}: not JSON at column {error.colno}: {error.msg}"
            ) from None
        except (ValueError, RecursionError) as error:
            invalid = isinstance(error, msgspec.ValidationError) and explain(error, shape).message
            line = text.count("\n", 0, position) + 1
            fault = invalid or "it nests too deep, or holds a number or a character that cannot be stored"
            raise TreadleError(f"{name_of(path)}:{line}: not a Rumen job or topology: {fault}") from None
        position = _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _plain(name: str) -> str:
    """Old job histories escape each dot with a backslash."""
    return name.replace("\\", "")


def _hosts(jobs: list[Job]) -> Iterator[tuple[str, str]]:
    for task in (task for job in jobs for task in (*job.map_tasks, *job.reduce_tasks)):
        paths = [location.layers for location in task.preferred_locations or ()]
        paths += [attempt.host_name.split("/") for attempt in task.attempts or () if attempt.host_name]
        for path in paths:
            if path and path[-1]:
                yield path[-1], "/".join(filter(None, path[:-1])) or "default"


def _requests(job: Job, origin_ms: int) -> Iterator[Event]:
    common: Event = {"resources": CONTAINER}
    if job.user:
        common["user"] = job.user
    if job.queue:
        common["queue"] = job.queue.removeprefix("root.")
    if job.priority in _PRIORITIES:
        common["priority"] = _PRIORITIES[job.priority]
    timed = [(task, task.attempt()) for task in (*job.map_tasks, *job.reduce_tasks)]
    launch_ms = min((attempt.start_time for _, attempt in timed if attempt), default=0)
    for position, (task, attempt) in enumerate(timed):
        if attempt is None:
            continue
        # A reduce's recorded time includes its wait for the maps, so it is asked for as late as it was then.
        delay_ms = 0 if position < len(job.map_tasks) else attempt.start_time - launch_ms
        at = (job.submit_time - origin_ms + delay_ms) / 1000
        name = task.id.removeprefix(f"task_{job.id.removeprefix('job_')}_")
        event = {"type": "request", "at": at, "app": job.id, "id": name, **common}
        if replicas := [_plain(place.layers[-1]) for place in task.preferred_locations or () if place.layers]:
            event |= {"nodes": list(dict.fromkeys(replicas)), "relax": "any"}
        yield event | {"runtime": (attempt.finish_time - attempt.start_time) / 1000}
