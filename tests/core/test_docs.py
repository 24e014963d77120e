"""The pages on placement, queues and the protocol say what the core does."""

import json
import re
import tomllib
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from tests.core.cluster import types
from treadle.replay.simulator import simulate
from treadle_schemas import inputs, outputs, values
from treadle_schemas.config import Config, QueueConfig

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {name: (DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("placement", "queues", "protocol")}
EXAMPLES = re.findall(r"```jsonl\n(.*?)```.*?```json\n(.*?)```", "".join(PAGES.values()), re.DOTALL)


def rows(page, header):
    """The cells of the table whose header starts so."""
    table = PAGES[page].split(f"\n| {header}", 1)[1].split("\n\n")[0]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()[2:]]


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


@pytest.mark.parametrize(("events", "shown"), EXAMPLES, ids=map(str, range(len(EXAMPLES))))
def test_an_example_gives_its_outputs(events, shown):
    expected = [json.loads(line) for line in shown.splitlines()]
    found = json.loads(msgspec.json.encode(simulate(map(json.loads, events.splitlines()))))
    found = [each for each in found if each["type"] in {"rejected", *[one["type"] for one in expected]}]
    assert len(found) == len(expected), found
    assert [{key: each.get(key) for key in one} for each, one in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize("row", rows("placement", "`nodes` | `racks`"), ids=lambda row: "-".join(row[:3]))
def test_the_table_of_locality(cluster, row):
    nodes, racks, relax, *opened = row
    for name, rack in (("the nodes", "a"), ("their racks", "a"), ("the racks", "b"), ("anywhere", "c")):
        cluster.node(name, cpu=1, rack=rack)
    places = ({"nodes": ["the nodes"]} if nodes else {}) | ({"racks": ["b"]} if racks else {})
    cluster.request("job", count=4, relax=relax.strip("`"), **places)
    so_far = set()
    for cell in opened:
        so_far.update(cell.split(", ") if cell else ())
        assert len(cluster.placed()) == 4 if "anywhere" in so_far else set(cluster.placed()) == so_far
        cluster.advance(3)


def test_the_expressions_are_accepted(cluster):
    expressions = [text.replace("\\|", "|") for row in rows("placement", "Expression") for text in quoted(row[0])]
    assert {types(cluster.request(text, where=text))[0] for text in expressions} == {"accepted"}


def test_the_configuration_is_accepted(cluster):
    [text] = re.findall(r"```toml\n(.*?)```", PAGES["queues"], re.DOTALL)
    assert types(cluster.do("configure", config=tomllib.loads(text), ref="r")) == ["applied"]


@pytest.mark.parametrize(("struct", "header"), [(Config, "Setting"), (QueueConfig, "For a queue")])
def test_every_setting_is_described(struct, header):
    assert {row[0].strip("`") for row in rows("queues", header)} == set(struct.__struct_fields__)


@pytest.mark.parametrize("struct", [*get_args(inputs.Input), *get_args(outputs.Output)])
def test_every_message_is_described_with_its_fields(struct):
    tag, page = struct.__struct_config__.tag, PAGES["protocol"]
    if f"### {tag}\n" in page:
        described = quoted(page.split(f"### {tag}\n")[1].split("###")[0])
    else:
        tables = [line.split("|") for line in page.split("\n## Inputs")[1].splitlines() if line.startswith("|")]
        described = next(quoted(cells[2]) for cells in tables if tag in quoted(cells[1]))
    assert set(struct.__struct_fields__) <= {*described, "by", "note", "ref", "time", "seq"}


@pytest.mark.parametrize(
    ("page", "header", "words"),
    [
        ("placement", "`code`", values.WaitCode),
        ("protocol", "`code`", values.RejectCode),
        ("protocol", "`reason`", values.EndReason),
        ("protocol", "`status`", values.Status),
    ],
)
def test_every_code_is_described(page, header, words):
    assert {word for row in rows(page, header) for word in quoted(row[0])} == set(get_args(words))
