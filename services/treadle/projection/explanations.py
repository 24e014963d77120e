"""`why`, at any moment: finds the state that the question is about, and asks the core."""

from typing import Final

import msgspec

from treadle.core.apply import apply
from treadle.core.values.model import Request
from treadle.core.values.quantities import instant_in_words
from treadle.core.values.vectors import NEVER
from treadle.core.why.answer import nodes_to_watch, why
from treadle.core.why.choice import choice
from treadle.errors import Refused
from treadle.projection import history, listings
from treadle.projection.database import Database
from treadle.projection.events import Event, Filter
from treadle.projection.listings import Among
from treadle.projection.moments import Moment
from treadle.projection.past import Past, unpack_facts
from treadle.views import RequestRow
from treadle_schemas import facts
from treadle_schemas.decode import suggest
from treadle_schemas.why import Choice, Wait

REQUESTS_SHOWN: Final = 5
CONTAINERS_SHOWN: Final = 4
EVENTS_SHOWN: Final = 8

_STORY: Final = ("waiting", "relaxed", "promoted", "preempting", "stopping", "withdrawn")


class Explanation(RequestRow):
    """A request. `wait` says why it waits, if it does; else `choices` say why its latest containers got their nodes.

    `story` has its last reasons to wait, its stops, and what woke it.
    """

    wait: Wait | None = None
    choices: list[Choice] = msgspec.field(default_factory=list)
    story: list[Event] = msgspec.field(default_factory=list)


async def explain(
    database: Database, then: Moment, app: str, id: str | None, container: str | None
) -> list[Explanation]:
    """Without `id` or `container`: the app's first requests that wait, or else its newest."""
    past, ids = None, [id]
    if container is not None:
        ids = [await _owner(database, then, app, id, container)]
    elif id is None:
        past = await then.past(database)
        requests = past.state.apps[app].requests.values() if app in past.state.apps else ()
        waiting = sorted((request for request in requests if request.waits), key=lambda request: request.rank)
        ids = [request.id for request in waiting[:REQUESTS_SHOWN]] or ids
    found = []
    for each in ids:
        rows, numbers, past = await listings.requests(database, then, Among(app, each, ended=True), 1, past)
        if not rows:
            raise await _unknown(database, then, app, id)
        told = Explanation(*msgspec.structs.astuple(rows[0]))
        if told.waiting and past is not None:
            told.wait = await _wait(past, past.state.apps[app].requests[told.request])
            told.code, told.field, told.message = told.wait.code, told.wait.field, told.wait.message
        placed = {} if told.wait and not container else await _placed(database, then, numbers[0], container)
        told.choices = await _choices(database, placed)
        wanted = Filter(app, told.request, from_ms=round(told.accepted * 1000), types=_STORY)
        told.story = await history.page(database, wanted, before=then.step + 1, limit=EVENTS_SHOWN)
        told.story += [event for event in await history.events_at(database, list(placed.values())) if event.cause]
        told.story.sort(key=lambda event: event.step)
        found.append(told)
    return found


async def _owner(database: Database, then: Moment, app: str, id: str | None, container: str) -> str:
    wanted = Filter(app, id, container, types=("allocated",))
    for event in await history.page(database, wanted, before=then.step + 1):
        return event.request or ""
    raise Refused(
        f"{app}{'/' + id if id else ''} has no container {container}; `treadle ls --containers --all` lists them"
    )


async def _unknown(database: Database, then: Moment, app: str, id: str | None) -> Refused:
    name = app if id is None else f"{app}/{id}"
    for event in await history.page(database, Filter(app, id, types=("rejected",)), before=then.step + 1, limit=1):
        return Refused(f"{name} was rejected: {event.detail['message']}")
    if not then.is_now and await history.page(database, Filter(app, id), limit=1):
        return Refused(f"{name} had not been sent by {instant_in_words(then.time_ms)}; ask about a later time")
    ids = await database.read("SELECT id FROM requests WHERE app = ? ORDER BY id >= ? DESC, id LIMIT 1000", (app, id))
    if ids:
        return Refused(f"there is no request {name}; {suggest(id or '', [each for (each,) in ids])}")
    apps = await database.read("SELECT DISTINCT app FROM (SELECT app FROM requests ORDER BY number DESC LIMIT 1000)")
    fix = (
        suggest(app, [each for (each,) in apps])
        if apps
        else "this cluster has had no request; check --bus and --cluster"
    )
    return Refused(f"there is no app {app}; {fix}")


async def _fetch_company(past: Past, request: Request) -> None:
    """The containers on which the request's nodes and limits depend."""
    spec = request.kind.spec
    if request.kind.social or request.kind.max_running != NEVER:
        await past.fetch_of([request])
    for other in (spec.near, spec.avoid):
        if other is not None and other.id is None:
            await past.fetch_app(other.app or "")
        elif other is not None:
            await past.fetch_requests([(other.app or "", other.id or "")])
            await past.fetch_of(filter(None, [past.state.request(other.app or "", other.id or "")]))


async def _wait(past: Past, request: Request) -> Wait:
    state = past.state
    await _fetch_company(past, request)
    if first := request.kind.queue.blocked.first():
        await _fetch_company(past, first.head)
    await past.fetch_soonest(64 + 4 * request.needed())
    promised = [node for node in state.nodes.by_name.values() if node.holds or node.claimed]
    await past.fetch_on(promised + nodes_to_watch(state, request))
    return why(state, request)


async def _placed(database: Database, then: Moment, request: int, container: str | None) -> dict[str, int]:
    """The step at which each of the containers to explain was placed."""
    test = "request = ?1" if container is None else "number = substr(?2, 2)"
    sql = f"SELECT container, placed FROM containers WHERE {test} AND +placed <= ?3 ORDER BY number DESC LIMIT ?4"
    return dict(await database.read(sql, (request, container, then.step, CONTAINERS_SHOWN)))


async def _choices(database: Database, placed: dict[str, int]) -> list[Choice]:
    """For those that one entry placed, the last: each other entry would take a state of its own."""
    sql = "SELECT entry, time_ms, facts FROM entries WHERE step >= ? ORDER BY step, entry LIMIT 1"
    [(entry, time_ms, packed)] = await database.read(sql, (max(placed.values()),)) if placed else [(0, 0, None)]
    if packed is None:
        return []
    made = unpack_facts(packed)
    wanted = [isinstance(f, facts.Placed) and any(spot.container in placed for spot in f.spots) for f in made]
    made = made[: len(wanted) - wanted[::-1].index(True)]
    past = await Past.after(database, entry - 1)
    await past.prepare(made)
    state, choices = past.state, []
    state.advance(time_ms)
    for fact, is_wanted in zip(made, wanted, strict=False):
        if not (is_wanted and isinstance(fact, facts.Placed)):
            apply(state, fact)
            continue
        request, start = state.apps[fact.app].requests[fact.id], 0
        await _fetch_company(past, request)
        for position, spot in enumerate(fact.spots):
            if spot.container in placed:
                if position > start:
                    apply(state, facts.Placed(fact.app, fact.id, fact.spots[start:position]))
                choices.append(choice(state, request, spot))
                start = position
        apply(state, facts.Placed(fact.app, fact.id, fact.spots[start:]))
    return choices
