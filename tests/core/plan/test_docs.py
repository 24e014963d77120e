"""The page on reservations says what the plan does."""

import re
import tomllib

import pytest

from tests.core import test_docs
from tests.core.plan.scenario import times

PAGE = (test_docs.DOCS / "reservations.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("events", "shown"),
    re.findall(r"```jsonl\n(.*?)```.*?```json\n(.*?)```", PAGE, re.DOTALL),
    ids=["repack", "borrow"],
)
def test_an_example_gives_its_outputs(events, shown):
    test_docs.test_an_example_gives_its_outputs(events, shown)


def test_the_file_is_granted(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=64, memory="256Gi", gpu=8, labels={"gpu.model": "A100"})
    [text] = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    [answer] = cluster.do("reserve", **tomllib.loads(text))
    assert times(answer) == [(28_800, 30_600), (30_600, 37_800)]
