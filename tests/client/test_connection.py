import asyncio

import msgspec
import pytest

from treadle.client import NoScheduler, Rejection, connect
from treadle.client.fields import RequestFields, ReserveFields
from treadle.scheduler import serve
from treadle_schemas.inputs import Label, Pause, Request, Reserve
from treadle_schemas.logs import Log
from treadle_schemas.outputs import Accepted, Applied


def request(id, **fields):
    return Request(app="etl", id=id, resources={"cpu": 1}, **fields)


async def test_each_input_gets_its_own_answer(client):
    answers = await client.send_all(
        [
            Label(node="n1", set={"a": "b"}, ref="mine"),
            request("a"),
            request("a", count=2),
            {"type": "request", "app": "etl", "id": "b", "resources": {"cpu": 1}, "cuont": 2},
            b'{"type":"heartbeat","node":"n5","resources":{"cpu":1}}',
            request("a", ref="mine-too"),
            request("c", ref="mine-too"),
        ]
    )
    label, first, conflict, typo, beat, repeat, other = answers
    assert (type(label.outcome), label.outcome.ref) == (Applied, "mine")
    for answer, id in ((first, "a"), (repeat, "a"), (other, "c")):
        assert [(type(output), output.request) for output in answer.outputs] == [(Accepted, id)]
    assert (conflict.rejected.code, conflict.outputs) == ("conflict", [])
    assert 'did you mean "count"' in typo.rejected.message
    assert beat.outcome is None

    with pytest.raises(Rejection, match="column") as raised:
        await client.send(request("d", where="a = &"))
    assert (raised.value.code, raised.value.field) == ("invalid", "where")

    many = await client.send_all(request(f"bulk-{n}") for n in range(3000))
    shared = await asyncio.gather(*(client.send(request(f"task-{n}")) for n in range(100)))
    assert [a.outputs[0].request for a in many + shared] == [f"bulk-{n}" for n in range(3000)] + [
        f"task-{n}" for n in range(100)
    ]
    state = await client.state(app="etl")
    assert (len(state.requests), len(state.containers)) == (3102, 9)

    reader = await client.bus.reader(await client.bus.starts("labels"))
    assert msgspec.json.decode((await reader.read(60))[0].value)["by"] == "tester"


async def test_with_no_scheduler_nothing_is_sent_and_one_that_goes_is_noticed(cluster):
    async with connect(cluster=cluster, patience=0.1) as client:
        with pytest.raises(NoScheduler, match="Nothing was sent"):
            await client.send(Pause())
        assert await client.bus.ends("config") == await client.bus.starts("config")

        scheduler = asyncio.create_task(serve(client.bus, leading=(leading := asyncio.Event())))
        await leading.wait()
        real_send = client.bus.send

        async def send_too_late(topic, messages):
            scheduler.cancel()
            await asyncio.gather(scheduler, return_exceptions=True)
            return await real_send(topic, messages)

        client.bus.send = send_too_late
        with pytest.raises(NoScheduler, match="takes effect when one starts") as raised:
            while True:  # On a busy machine, so little patience can end before the first beat is seen.
                try:
                    await client.send(Pause())
                except NoScheduler as error:
                    if error.sent:
                        raise
        assert raised.value.sent


async def test_logs_come_once_each_and_a_gap_is_named(cluster):
    def log(container, offset=0, text="", **fields):
        fields = {"time": 1.0, "app": "etl", "request": "maps", "index": 0, "attempt": 1, "node": "n1", **fields}
        record = Log(
            container=container, offset=offset, text=text, stream="stdout" if text else None, last=not text, **fields
        )
        return container, msgspec.json.encode(record)

    records = [log("c1", 0, "abc"), log("c2", 0, "etl", app="other"), log("c1", 0, "abcde"), log("c1", 3, "de")]
    records += [(None, b"etl is not JSON"), log("c1", 9, "j"), log("c1"), log("c1", 9, "j"), log("c1")]
    async with connect(cluster=cluster) as client:
        await client.bus.send("logs", records)
        found = [(log.stream, log.content) async for log in client.logs("etl")]
    gap = ("stderr", b"treadle: 4 bytes of stdout were not kept\n")
    assert found == [("stdout", b"abc"), ("stdout", b"de"), gap, ("stdout", b"j"), (None, b"")]


@pytest.mark.parametrize(("fields", "message"), [(RequestFields, Request), (ReserveFields, Reserve)])
def test_the_typed_arguments_are_the_messages_fields(fields, message):
    assert set(fields.__annotations__) == set(message.__struct_fields__) - {"app", "id", "by", "ref"}


async def test_a_list_takes_effect_in_order_across_topics(client):
    for n in range(10):
        answers = await client.send_all(
            [
                {"type": "configure", "config": {"queues": {"brief": {}}}},
                request(str(n), queue="brief", where="nowhere"),
                {"type": "cancel", "app": "etl"},
                {"type": "configure", "config": {}},
            ]
        )
        seqs = [answer.checked().outcome.seq for answer in answers]
        assert seqs == sorted(seqs)


async def test_apps_that_choose_the_same_ref_get_their_own_answers(client):
    apps = [f"app-{n}" for n in range(40)]
    answers = await client.send_all({"type": "sync", "app": app, "ref": "s1"} for app in apps)
    assert [(answer.outcome.app, [part.app for part in answer.outputs]) for answer in answers] == [
        (app, [app]) for app in apps
    ]
