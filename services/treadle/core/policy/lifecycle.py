"""How containers stop and end, and what follows: a new attempt, a broken gang, a finished request, a drained node."""

from treadle.core.folding.fold_requests import is_failure, relax_due_ms, satisfied
from treadle.core.run import Run
from treadle.core.values.model import Container, Node, Request
from treadle_schemas import facts
from treadle_schemas.values import EndReason, Status


def stop(run: Run, containers: list[Container], reason: EndReason, cause: str | None = None) -> None:
    """Asks the containers to stop, and then the rest of their gangs."""
    for container in containers:
        if container.stop_reason is None:
            deadline_ms = run.now_ms + container.request.kind.spec.grace_ms
            if container.node.claimed:
                deadline_ms = run.state.timeline.deadline_ms(container, deadline_ms, run.now_ms)
            run.emit(facts.Stopping(container.id, reason, deadline_ms, cause))
            run.budget -= 1
    if reason != "gang_broken":
        _break_gangs(run, containers)


def _break_gangs(run: Run, containers: list[Container]) -> None:
    seen: set[Request] = set()
    for container in containers:
        gang = container.request
        if gang.broken is not None and gang not in seen:
            seen.add(gang)
            stop(run, list(gang.containers.values()), "gang_broken", f"container {container.id}")


def end(run: Run, container: Container, reason: EndReason, exit_code: int | None) -> None:
    """Frees a container's room. If it was being stopped, that reason stands."""
    whole = container.request.broken is None
    _end(run, container, reason, exit_code)
    if whole and container.request.broken is not None:
        _break_gangs(run, [container])


def lose(run: Run, containers: list[Container]) -> None:
    for container in containers:
        _end(run, container, "node_lost", None)
    _break_gangs(run, containers)


def _end(run: Run, container: Container, reason: EndReason, exit_code: int | None) -> None:
    request = container.request
    reason = container.stop_reason or reason
    run.emit(facts.Ended(container.id, reason, exit_code, _runs_again(container, reason)))
    run.budget -= 1
    finish_if_done(run, request)
    report_if_drained(run, container.node)


def _runs_again(container: Container, reason: EndReason) -> bool:
    request = container.request
    if request.withdrawn or container.dismissed or reason == "finished" or reason == "cancelled":
        return False
    if is_failure(request.broken or reason):
        return (request.failures if request.kind.gang else container.failures) < request.kind.spec.retries
    return request.kind.spec.requeue


def report_if_drained(run: Run, node: Node) -> None:
    if node.draining and not node.drained and not node.containers:
        run.emit(facts.Drained(node.name))


def cancel(run: Run, request: Request, cause: str | None = None, keep_running: bool = False) -> None:
    """Withdraws a live request, and stops its containers."""
    _withdraw(run, request, cause, keep_running)
    finish_if_done(run, request)


def _withdraw(run: Run, request: Request, cause: str | None, keep_running: bool) -> None:
    if not request.withdrawn:
        run.emit(facts.Withdrawn(request.app.name, request.id, cause))
    if not keep_running:
        stop(run, list(request.containers.values()), "cancelled", cause)


def is_live(run: Run, request: Request) -> bool:
    return run.state.request(request.app.name, request.id) is request


def finish_if_done(run: Run, request: Request) -> None:
    """Also cancels what can no longer run because of it, and so on down the chain."""
    if request.containers or request.pending:
        return
    ending = [request]
    for done in ending:
        if done.containers or not is_live(run, done):
            continue
        status: Status = "failed" if done.failed else "cancelled" if done.cancelled else "succeeded"
        if done.withdrawn:
            status = "cancelled"
        run.emit(facts.Finished(done.app.name, done.id, status))
        if done.dependents is not None:
            for dependent in list(done.dependents.values()):
                if satisfied(dependent, done, status) < 0:
                    _withdraw(run, dependent, f"{done.title()} {status}", False)
                    ending.append(dependent)


def relax_if_due(run: Run, request: Request) -> None:
    while relax_due_ms(run.state, request) <= run.now_ms:
        run.emit(facts.Relaxed(request.app.name, request.id, request.level + 1))
