"""A store that the first release wrote. Every later release must open it, and answer from it."""

import gzip
from pathlib import Path

from treadle import views
from treadle.projection import Among, Filter, open_store

SAMPLE = Path(__file__).parents[1] / "fixtures" / "audit-format-1.db.gz"


async def test_format_1_still_answers(embedded, tmp_path):
    path = tmp_path / "audit.db"
    path.write_bytes(gzip.decompress(SAMPLE.read_bytes()))
    async with open_store(embedded, path) as store:
        rows = await store.requests(Among(ended=True), 1_010_000)
        assert [(row.request, row.status, row.running) for row in rows] == [
            ("sweep", "running", 1),
            ("maps", "running", 1),
            ("drawn", "waiting", 0),
        ]
        assert rows[0].env == ["TOKEN"] and rows[1].used.cpu == 1.5
        assert [row.free["cpu"] for row in views.nodes(await store.state(1_010_000)).items] == [0]
        assert (await store.why("etl", "maps", 1_002_000))[0].wait.expected_from == "preemption"
        assert (await store.why("etl", "drawn", 1_010_000))[0].wait.expected_from == "reservation"
        assert (await store.why("etl", "maps", 1_010_000))[0].choices[0].rule == "preemption"
        assert [event.note for event in await store.history(Filter(by="ann"))] == ["quotas", "new disk"]
