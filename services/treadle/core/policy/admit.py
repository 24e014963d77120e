"""What applications send. Each function raises `Invalid` before it emits anything, or not at all."""

from typing import Final

import msgspec

from treadle.core.folding.announce import synced_items
from treadle.core.plan.policy import check_draw
from treadle.core.policy import lifecycle, specs
from treadle.core.run import Run
from treadle.core.state import State
from treadle.core.values.model import Container, Request
from treadle.core.values.quantities import Invalid
from treadle_schemas import facts, inputs, limits
from treadle_schemas.terms import Ties

STATE_PART_BYTES: Final = 512 * 1024


def request(run: Run, message: inputs.Request) -> None:
    state = run.state
    accepted = specs.normalised(message)
    app, id = accepted.app, accepted.id
    live = state.request(app, id)
    done = state.done.get((app, id)) if state.done else None
    earlier = live.accepted if live is not None else done.accepted if done is not None else None
    if earlier is not None:
        if earlier != accepted:
            raise Invalid("id", f"{app}/{id} was sent before with other content; use a new id, or resize", "conflict")
        run.emit(facts.Repeated(app, id))
        return
    if state.live_requests >= limits.LIVE_REQUESTS:
        raise Invalid("id", f"{limits.LIVE_REQUESTS:,} requests wait or run; send it later, or use count", "limit")
    spec = accepted.spec
    state.queues.leaf(spec.queue)
    if spec.reservation is not None:
        check_draw(state, accepted)
    doom = None if accepted.ties is None else _check_ties(state, app, accepted.ties)
    run.emit(accepted)
    if doom is not None:
        lifecycle.cancel(run, state.apps[app].requests[id], doom)


def _check_ties(state: State, app: str, ties: Ties) -> str | None:
    """Why the request can never run, if what it depends on has already ended so."""
    doom = None
    others = [("after", other.app or app, other.id, other.on) for other in ties.after]
    for field, other_app, id, on in others + ([("owner", app, ties.owner, "any")] if ties.owner is not None else []):
        done = state.done.get((other_app, id))
        if done is None and state.request(other_app, id) is None:
            raise Invalid(field, f"there is no request {other_app}/{id}; send that one first", "not_found")
        if done is not None and (field == "owner" or (on == "success" and done.status != "succeeded")):
            doom = f"request {other_app}/{id} {done.status}"
    return doom


def _live(state: State, app: str, id: str) -> Request | None:
    """None if it has finished."""
    found = state.request(app, id)
    if found is None and (app, id) not in state.done:
        raise Invalid("id", f"there is no request {app}/{id}; check app and id", "not_found")
    return found


def resize(run: Run, message: inputs.Resize) -> None:
    found = _live(run.state, message.app, message.id)
    if found is None or found.withdrawn:
        raise Invalid("id", f"{message.app}/{message.id} has finished or was cancelled; send a new request", "conflict")
    if found.kind.gang and message.count != found.count:
        if found.containers:
            raise Invalid("count", "a gang keeps its size while it runs; cancel it and send a new one", "conflict")
        specs.check_gang(message.count, found.kind.spec.max_running)
    count = max(message.count, found.count - found.pending)
    if count != found.count:
        run.emit(facts.Resized(message.app, message.id, count))
        lifecycle.finish_if_done(run, found)


def was_issued(state: State, id: str) -> bool:
    """Whether there is, or ever was, a container with this id."""
    digits = id[1:]
    return (
        id[0] == "c" and digits.isascii() and digits.isdigit() and digits[0] != "0" and int(digits) <= state.allocated
    )


def _container(state: State, app: str, id: str, field: str) -> Container | None:
    """None if it has ended."""
    found = state.containers.get(id)
    if found.request.app.name != app if found is not None else not was_issued(state, id):
        raise Invalid(field, f"app {app} has no container {id}; use the id from allocated", "not_found")
    return found


def release(run: Run, message: inputs.Release) -> None:
    container = _container(run.state, message.app, message.container, "container")
    if container is not None:
        lifecycle.end(run, container, "failed" if message.exit_code else "finished", message.exit_code)


def cancel(run: Run, message: inputs.Cancel) -> None:
    state = run.state
    if message.id is not None:
        found = _live(state, message.app, message.id)
        requests = [] if found is None else [found]
    else:
        requests = list(state.apps[message.app].requests.values()) if message.app in state.apps else []
    if message.containers is None:
        for each in requests:
            if lifecycle.is_live(run, each):
                lifecycle.cancel(run, each, None, message.keep_running)
        return
    if message.keep_running:
        raise Invalid("keep_running", "contradicts containers, which are stopped; leave one out")
    named = [_container(state, message.app, id, "containers") for id in message.containers]
    containers = [container for container in named if container is not None]
    for container in containers:
        if message.id is not None and container.request.id != message.id:
            raise Invalid("containers", f"{container.id} is not of request {message.id}; leave id out", "not_found")
    for container in containers:
        if container.stop_reason not in (None, "cancelled") and not container.dismissed:
            run.emit(facts.Dismissed(container.id))
    lifecycle.stop(run, containers, "cancelled")


def restrict(run: Run, message: inputs.Restrict) -> None:
    allow, deny = specs.places(message.allow), specs.places(message.deny)
    if message.allow is not None and allow is None:
        raise Invalid("allow", "is empty, so nothing could run; name nodes or racks, or leave it out for everywhere")
    app = run.state.apps.get(message.app)
    if (allow, deny) != ((None, None) if app is None else (app.allow, app.deny)):
        run.emit(facts.Restricted(message.app, allow, deny))


def sync(run: Run, message: inputs.Sync) -> None:
    if (message.app is None) == (message.node is None):
        raise Invalid("app", "name either an app or a node")
    parts = [0]
    size = limits.RECORD_BYTES if message.app in run.state.apps and run.state.apps[message.app].restricted else 0
    sizes: dict[Request, int] = {}
    for item in synced_items(run.state, message.app, message.node):
        owner = item if isinstance(item, Request) else item.request
        if owner not in sizes:
            reason = owner.reason.message if owner.reason is not None else ""
            sizes[owner] = 1024 + 2 * len(msgspec.json.encode((owner.app.name, owner.id, owner.kind.user, reason)))
            sizes[owner] += len(msgspec.json.encode((owner.accepted.launch, owner.peers, owner.kind.shape.outward)))
        size += sizes[owner]
        if size > STATE_PART_BYTES:
            parts.append(0)
            size = sizes[owner]
        parts[-1] += 1
    run.emit(facts.Synced(parts, message.ref, message.app, message.node))
