import pytest

from tests.replay.journals import node, request
from treadle.replay.simulator import Simulator, simulate
from treadle_schemas.outputs import Allocated, Rejected, Released, Stopping


def starts(outputs):
    return [(output.request, output.time) for output in outputs if isinstance(output, Allocated)]


def ends(outputs):
    return [(output.request, output.time, output.reason) for output in outputs if isinstance(output, Released)]


def test_at_one_instant_runtimes_end_then_lines_are_taken_then_the_scheduler_places():
    cancel = {"type": "cancel", "at": 10, "app": "app", "id": "first"}
    outputs = simulate(
        [node("n"), request("first", runtime=10), request("low", at=1), cancel, request("high", priority=1)]
    )
    assert ends(outputs) == [("first", 10, "finished")]
    assert starts(outputs) == [("first", 0), ("high", 10)]


def test_a_runtime_that_equals_max_runtime_finishes_and_a_longer_one_times_out():
    lines = [node("n", 2), request("exact", runtime=60, max_runtime="1m"), request("over", runtime=61, max_runtime=60)]
    assert ends(simulate(lines)) == [("exact", 60, "finished"), ("over", 60, "timeout")]


def test_a_stop_is_confirmed_before_the_next_line_and_before_placing():
    cancel = {"type": "cancel", "at": 5, "app": "app", "id": "old"}
    outputs = simulate([node("n"), request("old"), cancel, request("new")])
    at_five = [type(output).__name__ for output in outputs if output.time == 5]
    assert at_five == ["Stopping", "Released", "Finished", "Accepted", "Allocated"]


def test_each_attempt_runs_for_the_whole_runtime():
    lost = {"type": "node_lost", "at": 4, "node": "a"}
    outputs = simulate([node("a"), request("job", runtime=10), node("b", at=1), lost])
    assert ends(outputs) == [("job", 4, "node_lost"), ("job", 14, "finished")]


def test_work_of_no_length_runs_in_turn_at_one_instant():
    assert starts(simulate([node("n"), request("job", count=3, runtime=0)])) == [("job", 0)] * 3


def test_only_the_accepted_line_sets_the_runtime():
    lines = [request("job", queue="absent", runtime=1), request("job", runtime=2), request("job", runtime=3)]
    assert ends(simulate([node("n"), *lines, request("job", cpu=2, runtime=4)])) == [("job", 2, "finished")]


def test_an_id_that_is_used_again_does_not_inherit_the_runtime():
    outputs = simulate([node("n"), request("job", runtime=1), request("job", at="2d")])
    assert len(starts(outputs)) == 2 and len(ends(outputs)) == 1


def test_until_includes_its_own_instant():
    lines = [node("n"), request("job", count=9, runtime=10), request("late", at=21)]
    outputs = simulate(lines, until_ms=20_000)
    assert starts(outputs) == [("job", 0), ("job", 10), ("job", 20)]
    assert all(getattr(output, "request", None) != "late" for output in outputs)


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"at": 5}, "at: 5s is before"), ({"at": "soon"}, "at: cannot read"), ({"runtime": -1}, "runtime: cannot read")],
)
def test_a_bad_time_is_rejected_and_the_run_goes_on(fields, words):
    outputs = simulate([node("n", at=10), request("bad", **fields), request("good")])
    [rejected] = [output for output in outputs if isinstance(output, Rejected)]
    assert (rejected.source.line, rejected.request) == (2, "bad") and rejected.message.startswith(words)
    assert starts(outputs) == [("good", 10)]


def test_a_rejected_line_still_sets_the_time_of_the_next():
    assert starts(simulate([node("n"), request("bad", at=7, cuont=2), request("good")])) == [("good", 7)]


def test_a_recurring_reservation_does_not_keep_the_run_going_for_ever():
    stage = {"resources": {"cpu": 1}, "duration": "1h"}
    reserve = {"type": "reserve", "app": "r", "id": "r", "earliest": "+1h", "deadline": "+2h", "every": "1d"}
    outputs = simulate([node("n"), reserve | {"stages": [stage]}, request("borrower", runtime="3d")])
    assert 3 <= sum(isinstance(output, Stopping) for output in outputs) < 10


def test_it_can_be_driven_step_by_step():
    outputs = []
    simulator = Simulator(lambda _, decision: outputs.extend(decision.outputs))
    simulator.send(node("n"), request("job", count=2, runtime=5))
    assert starts(outputs) == []
    simulator.settle()
    assert simulator.next_ms() == 5000
    simulator.advance(7000)
    assert starts(outputs) == [("job", 0), ("job", 5)]
