"""The agent's rules, with a scheduler and a keeper that the test plays."""

import random

import msgspec
import pytest

from treadle.agent.book import Book
from treadle.agent.protocol import Start, Stop
from treadle.agent.state import Saved
from treadle_schemas.outputs import Allocated, Released, Stopping


def allocated(seq, name, gpus=None, **resources):
    return Allocated(
        0, seq, name, "app", "job", 0, 1, "n1", "r1", resources or {"cpu": 1}, gpus=gpus, command=("true",)
    )


def released(seq, name):
    return Released(0, seq, name, "app", "job", 0, 1, "n1", "node_lost", False)


def new_book(saved=None, running=()):
    book = Book(saved or Saved(1, "machine", "boot"), {"cpu": 4, "gpu": 2}, ["2", "3"])
    book.connected(running)
    return book


def started(book):
    return [order.container for order in book.orders() if isinstance(order, Start)]


def test_only_what_fits_starts_beside_a_released_container_that_will_not_die():
    book = new_book()
    book.take(allocated(1, "old", (0,), cpu=2, gpu=1))
    assert started(book) == ["old"]
    book.take(released(2, "old"))
    book.take(allocated(3, "same-device", (0,), gpu=0.5))
    book.take(allocated(4, "other-device", (1,), cpu=1, gpu=1))
    book.take(allocated(5, "too-wide", cpu=2))
    stop, start = book.orders()
    assert (stop, start.container, start.env["CUDA_VISIBLE_DEVICES"]) == (Stop("old", 0), "other-device", "3")
    assert book.report() == (["old", "same-device", "other-device", "too-wide"], [])
    book.ended("old", 137)
    assert started(book) == ["same-device", "too-wide"]


def test_a_process_that_the_agent_does_not_know_is_killed_and_reported_meanwhile():
    book = new_book(running=["stranger"])
    book.take(allocated(1, "new"))
    assert book.orders() == [Stop("stranger", 0)]
    assert book.report() == (["new", "stranger"], [])
    book.ended("stranger", 137)
    assert started(book) == ["new"]


@pytest.mark.parametrize("seed", range(40))
def test_restarts_from_stale_state_launch_nothing_twice_and_lose_no_exit_code(seed):
    dice = random.Random(seed)
    topic, held, reported = [], set(), {}
    receipts, running, launches = {}, set(), []
    book, position = new_book(), 0
    stored = msgspec.json.encode(book.saved), 0

    def publish(make, *arguments):
        topic.append(make(len(topic) + 1, *arguments))

    def finish(name, code):
        running.discard(name)
        receipts[name] = code
        book.ended(name, code)

    def step(action):
        nonlocal book, position, stored
        if action == "allocate":
            held.add(name := f"c{len(topic)}")
            publish(allocated, name)
        elif action == "stop" and held:
            topic.append(Stopping(0, len(topic) + 1, dice.choice(sorted(held)), "app", "job", "n1", "cancelled", 30))
        elif action == "read":
            for output in topic[position:]:
                book.take(output)
            position = len(topic)
            for order in book.orders():
                if isinstance(order, Start) and order.container not in receipts:
                    launches.append(order.container)
                    running.add(order.container)
                    receipts[order.container] = None
                elif order.container not in running:
                    book.ended(order.container, receipts.get(order.container))
            while book.done:
                receipts.pop(book.done.pop(), None)
        elif action == "exit" and running:
            name = dice.choice(sorted(running))
            finish(name, int(name[1:]))
        elif action == "report":
            listed, exited = book.report()
            codes = {report.container: report.exit_code for report in exited}
            for output in [o for o in topic[: book.saved.seen or 0] if isinstance(o, Allocated)]:
                if output.container in held and output.container not in listed:
                    reported[output.container] = codes.get(output.container)
                    held.remove(output.container)
                    publish(released, output.container)
        elif action == "save":
            stored = msgspec.json.encode(book.saved), position
        elif action == "crash":
            book, position = new_book(msgspec.json.decode(stored[0], type=Saved), running), stored[1]

    for _ in range(200):
        step(dice.choice(["allocate", "allocate", "stop", "read", "read", "exit", "exit", "report", "save", "crash"]))
    while held or position < len(topic):
        for action in ("read", "exit", "report"):
            step(action)
    assert len(launches) == len(set(launches)) > 0
    assert {name: reported[name] for name in launches} == {name: int(name[1:]) for name in launches}
    assert (book.saved.containers, running) == ({}, set())
