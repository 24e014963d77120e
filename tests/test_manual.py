"""The manual's table of limits is the real one, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from treadle.core.plan import policy
from treadle_schemas import limits

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
DAY_MS = 86_400_000

LIMITS = {
    "a record": [limits.RECORD_BYTES // 1024, limits.LARGE_RECORD_BYTES // 1024],
    "a name, a label's key or value": [limits.NAME_CHARS],
    "a node's name or address": [limits.NODE_NAME_BYTES],
    "a note": [limits.NOTE_CHARS],
    "labels on a node": [limits.LABELS_ON_A_NODE] * 2,
    "resource names in one message": [limits.RESOURCE_NAMES],
    "GPUs on a node": [limits.GPUS_ON_A_NODE],
    "nodes": [limits.NODES],
    "an expression": [limits.EXPRESSION_CHARS, limits.EXPRESSION_DEPTH],
    "containers in a request": [limits.COUNT],
    "containers in a gang": [limits.GANG_SIZE],
    "requests that wait or run": [limits.LIVE_REQUESTS],
    "queues": [limits.QUEUES, limits.QUEUE_DEPTH],
    "a duration": [limits.DURATION_MS // DAY_MS // 365],
    "stages in a reservation": [limits.STAGES],
    "containers in a reservation": [limits.RESERVED_CONTAINERS],
    "stages in the plan": [limits.STAGES_IN_THE_PLAN],
    "maintenance windows on a node": [limits.MAINTENANCE_WINDOWS_ON_A_NODE],
    "days ahead, to the end of a first window": [limits.PLAN_HORIZON_MS // DAY_MS],
    "the period of a recurring reservation": [limits.SHORTEST_PERIOD_MS // 1000],
    "steps of the search for one reservation": [policy.STEPS],
}


@pytest.mark.parametrize("what", LIMITS)
def test_a_limit_is_the_real_one(what):
    [cell] = re.findall(
        rf"^\| {re.escape(what)} \| ([^:|]*)", (ROOT / "docs/limits.md").read_text("utf-8"), re.MULTILINE
    )
    assert [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", cell)] == LIMITS[what]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
