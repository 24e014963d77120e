"""The parsers that we wrote, each as a function of bytes. Bad input may be refused, and nothing else may go wrong."""

import tempfile
import tomllib
from contextlib import suppress

import msgspec

from treadle.core.values import expr, quantities
from treadle.errors import TreadleError
from treadle.replay.configfile import read_config
from treadle.replay.eventfile import read_batches
from treadle.replay.importers import capacity, openb, rumen, swf
from treadle.replay.report import summarise
from treadle.replay.simulator import Simulator
from treadle.replay.tally import Tally
from treadle_schemas import limits

EVENTS_CHECKED = 300


def expression(data):
    with suppress(quantities.Invalid):
        spelled = expr.parse(data.decode(errors="replace")).text()
        try:
            assert expr.parse(spelled).text() == spelled
        except quantities.Invalid as error:
            raise AssertionError(f"its own spelling is refused: {error}") from None


def quantity(data):
    text = data.decode(errors="replace")
    values = [text]
    for number in (int, float):
        with suppress(ValueError):
            values += [number(text)]
    for value in values:
        for name in ("cpu", "memory", "gpu", "other"):
            with suppress(quantities.Invalid):
                assert 0 <= quantities.amount(name, value, name) <= limits.AMOUNT
        with suppress(quantities.Invalid):
            length_ms = quantities.duration_ms(value, "duration")
            assert 0 <= length_ms <= limits.DURATION_MS and quantities.duration_in_words(length_ms)
        with suppress(quantities.Invalid):
            assert quantities.instant_in_words(quantities.instant_ms(value, 0, "instant"))


def of_a_file(read):
    def target(data):
        with tempfile.NamedTemporaryFile() as file, suppress(TreadleError):
            file.write(data)
            file.flush()
            read(file.name)

    return target


def of_a_trace(convert):
    def read(path):
        for _, event in zip(range(EVENTS_CHECKED), convert(path), strict=False):
            msgspec.json.encode(event)

    return of_a_file(read)


def simulation(path):
    tally = Tally()

    def watch(now_ms, decision):
        tally.watch(now_ms, decision)
        msgspec.json.encode(decision.outputs)
        if tally.placed > EVENTS_CHECKED:
            raise TreadleError("enough")

    Simulator(watch).run(read_batches(path), until_ms=100_000)
    summarise(tally)


_JOB = b'{"jobID":"j","submitTime":1,"queue":"q","mapTasks":[{"taskID":"t","preferredLocations":[{"layers":["r","h"]}],'
_JOB += b'"attempts":[{"startTime":1,"finishTime":2,"result":"SUCCESS","hostName":"/r/h"}]}],"reduceTasks":[]}'
_QUEUES = {"queues": "a,b", "a.capacity": "40", "a.maximum-capacity": "50", "a.user-limit-factor": "2"}
_QUEUES |= {"a.queues": "c", "a.c.capacity": "2w", "b.capacity": "[memory=10Gi,vcores=2]"}
_XML = "".join(f'<property name="root.{key}" value="{value}"/>' for key, value in _QUEUES.items())
_EVENTS = b"""{"type":"heartbeat","node":"n","resources":{"cpu":4,"gpu":2,"memory":"8Gi"},"labels":{"a":1}}
{"type":"request","at":1,"app":"a","id":"r","count":3,"resources":{"gpu":0.5},"runtime":"9s","max_runtime":20}
{"type":"request","app":"a","id":"g","count":2,"gang":true,"resources":{"cpu":2},"where":"a >= 1","retries":1}
{"type":"reserve","app":"a","id":"p","earliest":"+40","deadline":"+60","stages":[{"resources":{"cpu":4},"duration":9}]}
{"type":"resize","at":2,"app":"a","id":"r","count":5}
{"type":"drain","at":3,"node":"n","timeout":2}
{"type":"node_lost","at":4,"node":"n"}
{"type":"cancel","app":"a"}
"""

TARGETS = {
    "expression": (expression, [b"a = 'b c' & !(d in (e, \"f\") || g >= 1e3) AND h not in (i)"]),
    "quantity": (quantity, [b"1.5 GiB", b"500m", b"1h30m", b"+2d", b"1e3", b"2030-01-31T09:00:00+01:00"]),
    "events": (of_a_file(simulation), [_EVENTS]),
    "config": (of_a_file(read_config), [b'exclusive = ["a"]\n[queues.a.b]\nmax = {cpu = "4%"}\nguarantee = "1%"']),
    "swf": (of_a_trace(swf.convert), [b"; MaxProcs: 2\n1 0 0 9 1 -1 -1 2 60 -1 1 7 1 -1 1 -1 -1 -1\n"]),
    "openb": (
        of_a_trace(lambda path: openb.convert([path])),
        [
            b"sn,cpu_milli,memory_mib,gpu,model\nn,1,1,1,T4\n",
            b"name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\nt,1,1,1,500,T4|A,1,2\n",
        ],
    ),
    "rumen": (of_a_trace(lambda path: rumen.convert([path])), [_JOB, b'{"name":"","children":[{"name":"r"}]}']),
    "capacity": (of_a_file(lambda path: tomllib.loads(capacity.convert(path)[0])), [f"<c>{_XML}</c>".encode()]),
}
"""By name: the function, and valid inputs to start from."""
