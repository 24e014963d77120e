"""The agent's rules, without I/O: what the scheduler and the keeper have said in, orders and a report out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from treadle.agent.protocol import Start, Stop
from treadle.agent.state import Container, Saved, Shipment
from treadle_schemas.inputs import Exit
from treadle_schemas.outputs import Allocated, Allocation, State, Stopping


class Book:
    def __init__(self, saved: Saved, capacity: Mapping[str, float], devices: Sequence[str]) -> None:
        self.saved = saved
        self.done: list[str] = []
        """Released and gone: their receipts may go."""
        self._containers = saved.containers
        self._capacity, self._devices = capacity, devices
        self._due: dict[str, None] = {}
        self._running: set[str] = set()
        self._ghosts: set[str] = set()
        """Still running, though the scheduler has given their room away."""

    # From the scheduler

    def take(self, output: Allocation) -> None:
        if output.seq <= (self.saved.seen or 0):
            return
        self.saved.seen = output.seq
        if isinstance(output, Allocated):
            self._add(output)
        elif isinstance(output, Stopping):
            self._stop(output)
        else:
            self._release(output.container)

    def synced(self, state: State) -> None:
        self.saved.seen = state.seq
        for name in self._containers.keys() - {allocated.container for allocated in state.containers}:
            self._release(name)
        for allocated in state.containers:
            self._add(allocated)
        for stopping in state.stopping:
            self._stop(stopping)

    def release_all(self) -> None:
        for name in list(self._containers):
            self._release(name)

    def _add(self, allocated: Allocated) -> None:
        name = allocated.container
        if name not in self._containers:
            self._containers[name] = Container(allocated)
            if allocated.command:
                self._due[name] = None
                shipment = Shipment(allocated.app, allocated.request, allocated.index, allocated.attempt)
                self.saved.shipments.setdefault(name, shipment)

    def _stop(self, stopping: Stopping) -> None:
        if container := self._containers.get(stopping.container):
            # Counted from now, as clocks differ. If this comes late, the release at the deadline cuts it short.
            container.grace = max(0, stopping.deadline - stopping.time)
            if _needs_keeper(container):
                self._due[stopping.container] = None

    def _release(self, name: str) -> None:
        if container := self._containers.get(name):
            container.released = True
            if _needs_keeper(container):
                self._due[name] = None
                self._ghosts.add(name)
            else:
                self._drop(name)

    def _drop(self, name: str) -> None:
        self._containers.pop(name, None)
        self.done.append(name)

    # From the keeper

    def connected(self, running: Iterable[str]) -> None:
        """Orders may have been missed, so all are due again."""
        self._running = set(running)
        unfinished = [name for name, container in self._containers.items() if _needs_keeper(container)]
        self._due = dict.fromkeys([*unfinished, *self._running])
        self._ghosts = {name for name in unfinished if self._containers[name].released}

    def ended(self, name: str, exit_code: int | None) -> None:
        container = self._containers.get(name)
        if name in self._ghosts:
            self._drop(name)
        elif container and not container.ended:
            container.ended, container.exit_code = True, exit_code
        # Otherwise its allocation is still to be read, and its receipt will answer the order to start it.
        self._running.discard(name)
        self._ghosts.discard(name)
        self._due.pop(name, None)

    # To the keeper, and to the scheduler

    @property
    def idle(self) -> bool:
        return not self._running and not self._ghosts

    def orders(self) -> list[Start | Stop]:
        """Call only when caught up with the scheduler, or a container may start that has long been released."""
        orders: list[Start | Stop] = []
        self._ghosts.update(name for name in self._due if name not in self._containers)
        taken = self._taken() if self._due and self._ghosts & self._running else None
        for name in list(self._due):
            container = self._containers.get(name)
            if container is None or container.released:
                orders.append(Stop(name, 0))
            elif container.grace is not None:
                orders.append(Stop(name, container.grace))
            elif name in self._running or taken is None or self._fits(container.allocated, taken):
                orders.append(self._start(container.allocated))
                self._running.add(name)
            else:
                continue
            del self._due[name]
        return orders

    def report(self) -> tuple[list[str], list[Exit]]:
        """`running` and `exited`. A container in neither is lost, so what has yet to start counts as running."""
        running = [name for name, container in self._containers.items() if not container.ended]
        exited = [Exit(name, c.exit_code) for name, c in self._containers.items() if c.exit_code is not None]
        return running + sorted(self._ghosts - self._containers.keys()), exited

    def _taken(self) -> Counter[str]:
        taken: Counter[str] = Counter()
        for name in self._running:
            container = self._containers.get(name)
            taken.update(_needs(container.allocated) if container else self._capacity)
        return taken

    def _fits(self, allocated: Allocated, taken: Counter[str]) -> bool:
        needs = _needs(allocated)
        if any(taken[name] + amount > self._capacity.get(name, 1) + 1e-6 for name, amount in needs.items()):
            return False
        taken.update(needs)
        return True

    def _start(self, allocated: Allocated) -> Start:
        assert allocated.command
        devices = (self._devices[gpu] if gpu < len(self._devices) else str(gpu) for gpu in allocated.gpus or ())
        env = {
            **(allocated.env or {}),
            "TREADLE_APP": allocated.app,
            "TREADLE_REQUEST": allocated.request,
            "TREADLE_CONTAINER": allocated.container,
            "TREADLE_NODE": allocated.node,
            "TREADLE_INDEX": str(allocated.index),
            "TREADLE_COUNT": str(allocated.count or 1),
            "TREADLE_ATTEMPT": str(allocated.attempt),
            "TREADLE_PEERS": ",".join(allocated.peers or ()),
            "CUDA_VISIBLE_DEVICES": ",".join(devices),
        }
        memory = int(allocated.resources.get("memory", 0)) or None
        return Start(allocated.container, allocated.command, allocated.cwd, env, memory)


def _needs_keeper(container: Container) -> bool:
    """Without a command, a container is its framework's to run."""
    return bool(container.allocated.command) and not container.ended


def _needs(allocated: Allocated) -> dict[str, float]:
    share = min(1, allocated.resources.get("gpu", 0))
    return {**allocated.resources, **{f"gpu {device}": share for device in allocated.gpus or ()}}
