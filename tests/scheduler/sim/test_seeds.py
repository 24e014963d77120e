"""The fault simulator finds nothing in the scheduler, and does find the bugs that are planted in it."""

import logging

import pytest

from tests.scheduler.sim.memory_bus import MemoryWriter
from tests.scheduler.sim.seeds import simulate
from treadle.bus import Fenced
from treadle.errors import TreadleError
from treadle.journal import Follower, snapshots
from treadle.scheduler import intake, liveness, recorder, service

BATCH = 20


@pytest.fixture(autouse=True)
def quiet():
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("first", range(0, 200, BATCH))
def test_no_promise_is_broken(first):
    for seed in range(first, first + BATCH):
        try:
            simulate(seed)
        except Exception as error:
            error.add_note(f"see it again with: python -m tests.scheduler.sim --show {seed}")
            raise


def test_a_seed_always_gives_the_same_run():
    assert simulate(3).broker.records("journal") == simulate(3).broker.records("journal")


async def _nothing(*_):
    pass


def a_new_leader_does_not_catch_up(patch):
    patch(Follower, "catch_up", _nothing)


def outputs_are_committed_apart_from_the_journal(patch):
    commit = MemoryWriter.commit

    async def in_two(self, messages):
        await commit(self, {topic: batch for topic, batch in messages.items() if topic != "journal"})
        return await commit(self, {"journal": messages.get("journal", [])})

    patch(MemoryWriter, "commit", in_two)


def a_doubtful_commit_is_sent_again(patch):
    commit = MemoryWriter.commit

    async def again(self, messages):
        epoch = self._epoch
        try:
            return await commit(self, messages)
        except Fenced:
            self._epoch = epoch
            return await commit(self, messages)

    patch(MemoryWriter, "commit", again)


def requests_do_not_wait_for_labels(patch):
    probe = intake.Intake._probe

    async def careless(self):
        await probe(self)
        self._ends["labels", 0] = 0

    patch(intake.Intake, "_probe", careless)


def positions_pass_the_requests_that_are_held_back(patch):
    patch(intake.Intake, "positions", property(lambda self: self._reader.positions if self._reader else self._first))


def our_own_trouble_counts_as_silence(patch):
    patch(liveness, "TROUBLE_SECONDS", 1e9)


def a_spoilt_state_is_kept_after_the_core_raised(patch):
    patch(recorder.Recorder, "restore", _nothing)


def a_snapshot_forgets_where_reading_goes_on(patch):
    write = snapshots.write
    patch(snapshots, "write", lambda *arguments: write(*arguments[:-1], []))


def a_new_leader_trusts_its_own_clock(patch):
    patch(service.Clock, "not_before", lambda *_: None)


@pytest.mark.parametrize(
    "plant",
    [
        a_new_leader_does_not_catch_up,
        outputs_are_committed_apart_from_the_journal,
        a_doubtful_commit_is_sent_again,
        requests_do_not_wait_for_labels,
        positions_pass_the_requests_that_are_held_back,
        our_own_trouble_counts_as_silence,
        a_spoilt_state_is_kept_after_the_core_raised,
        a_snapshot_forgets_where_reading_goes_on,
        a_new_leader_trusts_its_own_clock,
    ],
)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    plant(monkeypatch.setattr)
    # These seeds pass without the bug.
    with pytest.raises((AssertionError, TreadleError)) as caught:
        for seed in range(200):
            simulate(seed)
    print(f"seed {seed}: {caught.value}")
