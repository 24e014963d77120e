"""The plan in a snapshot. A reservation is followed by its stages, and each stage by its claims."""

from treadle_schemas.plan import Promise
from treadle_schemas.terms import Record


class ReservationRecord(Record, tag="reservation"):
    app: str
    id: str
    promise: Promise
    made_ms: int
    suspect: bool
    lingers: bool


class StageRecord(Record, tag="stage"):
    app: str
    id: str
    stage: int
    start_ms: int
    phase: int
    near: bool


class ClaimsRecord(Record, tag="claims"):
    app: str
    id: str
    stage: int
    nodes: dict[str, int]


class MaintenanceRecord(Record, tag="maintenance"):
    node: str
    start_ms: int
    end_ms: int
    phase: int
    near: bool


class StrainedRecord(Record, tag="strained"):
    node: str


class PlanRecord(Record, tag="plan"):
    piece: ReservationRecord | StageRecord | ClaimsRecord | MaintenanceRecord | StrainedRecord
