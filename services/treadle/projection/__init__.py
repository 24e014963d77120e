"""The audit store: the journal, folded into SQLite, and the questions that it answers."""

from treadle.projection.accounting import Account
from treadle.projection.events import Event, Filter
from treadle.projection.explanations import Explanation
from treadle.projection.listings import Among
from treadle.projection.store import QueueSeries, Store, open_store, project

__all__ = ["Account", "Among", "Event", "Explanation", "Filter", "QueueSeries", "Store", "open_store", "project"]
