import asyncio

from tests.scheduler.scenario import about, pair, place, request, scenario
from treadle.core.decide import PLACING, Culprit, decide
from treadle.scheduler import recorder
from treadle.scheduler.poison import RETRY_SECONDS


def break_the_core(monkeypatch, fault):
    def broken(state, inputs, now_ms, upto):
        decision = decide(state, inputs, now_ms, upto)
        if error := fault(state, inputs, upto):
            raise error
        return decision

    monkeypatch.setattr(recorder, "decide", broken)


@scenario
async def test_an_input_that_breaks_the_core_is_rejected_alone_and_shows_no_secret(world, monkeypatch, caplog):
    break_the_core(monkeypatch, lambda state, *_: (bad := state.request("app", "bad")) and KeyError(bad.accepted))
    world.add_node("n1", cpu=3)
    leader, _ = await pair(world)
    leader.process.freeze(0.5)
    await world.send(request("a"), request("bad", ref="mine", env={"KEY": "hunter2"}), request("b"), request("c"))
    await world.until(lambda: about(world, "allocated", "c"))
    [rejected] = world.outputs("rejected")
    assert (rejected["code"], rejected["request"], rejected["ref"]) == ("internal", "bad", "mine")
    assert [output["request"] for output in world.outputs("allocated")] == ["a", "b", "c"]
    assert world.broker.epoch == 1
    assert "KeyError on requests, offset 1" in caplog.text and "hunter2" not in caplog.text


@scenario
async def test_a_request_that_breaks_placing_later_is_cancelled_and_the_heartbeat_is_not_blamed(world, monkeypatch):
    def fault(state, *_):
        return (bad := state.request("app", "bad")) and bad.containers and Culprit("app", "bad")

    break_the_core(monkeypatch, fault)
    world.add_scheduler()
    await world.send(request("bad"), request("good"))
    await world.until(lambda: about(world, "waiting", "good"))
    world.add_node("n1", cpu=2)
    await world.until(lambda: about(world, "allocated", "good") and about(world, "finished", "bad"))
    assert [(output["request"], output["code"]) for output in world.outputs("rejected")] == [("bad", "internal")]


@scenario
async def test_if_placing_fails_for_no_known_reason_inputs_go_on_and_it_is_tried_again(world, monkeypatch):
    world.add_node("n1", cpu=2)
    world.add_scheduler()
    await place(world, "first")
    break_the_core(monkeypatch, lambda _state, _inputs, upto: upto == PLACING and ValueError())
    await world.send(request("second"))
    await asyncio.sleep(2 * RETRY_SECONDS)
    assert about(world, "accepted", "second") and not about(world, "allocated", "second")
    monkeypatch.undo()
    await world.until(lambda: about(world, "allocated", "second"), within=RETRY_SECONDS + 1)
    assert world.outputs("rejected") == []
