"""Reservations, as the scenarios write and read them."""

from tests.core.cluster import RESOURCES, Cluster
from treadle.core.plan.invariants import check_plan
from treadle.core.plan.view import view


def stage(duration, count=1, **fields):
    """`cpu`, `memory` and `gpu` may stand among its fields; with none it asks for 8 cores."""
    amounts = {name: fields.pop(name) for name in RESOURCES if name in fields}
    return {"resources": amounts or {"cpu": 8}, "duration": duration, "count": count, **fields}


class PlanCluster(Cluster):
    def reserve(self, id, *stages, app="app", **fields):
        """Returns the answer: `reserved` or `rejected`."""
        outputs = self.do("reserve", app=app, id=id, stages=stages, **fields)
        return next(each for each in outputs if each.type in ("reserved", "rejected"))

    def nodes_of(self, id, stage=0):
        """How many containers of a stage are promised on each node."""
        [row] = [row for row in view(self.state).reservations if row.id == id]
        return next(each.nodes for each in row.stages if each.stage == stage)

    def until(self, seconds):
        return self.advance((seconds * 1000 - self.now_ms) / 1000)

    def verify(self):
        check_plan(self.state)
        super().verify()


def times(answer):
    assert answer.type in ("reserved", "reservation_moved"), answer.message
    return [(each["start"], each["end"]) for each in answer.stages]
