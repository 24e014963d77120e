"""Which nodes are gone. Trouble on our side must never look like trouble on theirs.

Silence is counted on a clock that runs only while the scheduler is known to hear every heartbeat. And when many
nodes fall silent together, a switch or a broker is likelier to have failed than they are: then the brake keeps their
containers where they are, and gives the nodes up a few at a time.
"""

import logging
from collections import OrderedDict
from itertools import islice, takewhile
from typing import Final

from treadle.bus import Record
from treadle.core.state import State
from treadle.core.values.model import Node
from treadle.scheduler.intake import TROUBLE_SECONDS
from treadle_schemas.inputs import NodeLost, NodeSilent, Verdict

log = logging.getLogger(__package__)

BRAKE_NODES: Final = 3
BRAKE_SHARE: Final = 1 / 5
BRAKED_LOSS_SHARE: Final = 1 / 50
"""Of all nodes, so many (and at least one) are lost in each `node_timeout` under the brake."""


class Liveness:
    def __init__(self, state: State) -> None:
        self._watched = 0.0
        self._probed_at: float | None = None
        self._owed = 0.0
        # The longest silent first. A new leader gives every node a full timeout.
        self._heard = OrderedDict.fromkeys((name for name, node in state.nodes.by_name.items() if node.live), 0.0)
        self._fresh: list[str] = []
        self._latest: dict[str, tuple[int, float]] = {}
        self.braked: dict[str, None] = {}
        self._next_loss = 0.0

    def hear(self, node: str, record: Record) -> bool:
        """False if a later heartbeat has overtaken this one, as those sent without a key can, by another partition."""
        self._fresh.append(node)
        partition, time = self._latest.get(node, (record.partition, 0))
        if partition != record.partition and time > record.time:
            return False
        self._latest[node] = record.partition, record.time
        return True

    def verdicts(self, state: State, heard_until: float) -> list[Verdict]:
        """Call when every heartbeat up to `heard_until`, on the steady clock, has been heard and decided on."""
        timeout = state.settings.node_timeout_ms / 1000
        self._advance(heard_until, timeout)
        for name in self._fresh:
            self._heard[name] = self._watched
            self._heard.move_to_end(name)
            self.braked.pop(name, None)
        self._fresh.clear()
        return self._judge(state, timeout) + self._ease_brake(state, timeout)

    def _advance(self, heard_until: float, timeout: float) -> None:
        passed = 0 if self._probed_at is None else heard_until - self._probed_at
        self._probed_at = heard_until
        if passed > TROUBLE_SECONDS:
            # The nodes may have been cut off too, and need time to come back.
            self._owed = min(self._owed + passed, timeout)
        else:
            self._watched += max(0, passed - self._owed)
            self._owed = max(0, self._owed - passed)

    def _silent_for(self, seconds: float) -> list[str]:
        return list(takewhile(lambda name: self._watched - self._heard[name] >= seconds, self._heard))

    def _judge(self, state: State, timeout: float) -> list[Verdict]:
        if not (overdue := self._silent_for(timeout)):
            return []
        # Nodes that fall silent together are not overdue together, as each has its own rhythm. Drained ones are
        # expected to go.
        silent = len(self.braked) + sum(not node.drained for node in _live(state, self._silent_for(timeout / 2)))
        brake = silent >= BRAKE_NODES and silent > BRAKE_SHARE * (len(self._heard) + len(self.braked))
        if brake and not self.braked:
            self._next_loss = self._watched + timeout
            log.warning("%d nodes fell silent together: they take nothing new, and are given up slowly", silent)
        for name in overdue:
            del self._heard[name]
            self._latest.pop(name, None)
        silenced: list[Verdict] = []
        lost = []
        for node in _live(state, overdue):
            # One that is silent already was under the brake of an earlier leader.
            if node.drained or not (brake or node.silent):
                lost.append(node.name)
            else:
                self.braked[node.name] = None
                silenced += [] if node.silent else [NodeSilent(node=node.name)]
        return silenced + _lost(lost)

    def _ease_brake(self, state: State, timeout: float) -> list[Verdict]:
        if not self.braked or state.paused or self._watched < self._next_loss:
            return []
        self._next_loss = self._watched + timeout
        names = list(islice(self.braked, max(1, int(BRAKED_LOSS_SHARE * (len(self._heard) + len(self.braked))))))
        for name in names:
            del self.braked[name]
        return _lost([node.name for node in _live(state, names)])


def _live(state: State, names: list[str]) -> list[Node]:
    return [node for name in names if (node := state.nodes.by_name.get(name)) and node.live]


def _lost(names: list[str]) -> list[Verdict]:
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        log.warning("no heartbeat within node_timeout from %s%s", ", ".join(map(repr, names[:5])), more)
    return [NodeLost(node=name) for name in names]
