"""A node's folder as the first release left it must open in every later one."""

import shutil
from pathlib import Path

import pytest

from treadle.agent import spool, state
from treadle.agent.book import Book
from treadle.agent.folder import Folder
from treadle.errors import TreadleError
from treadle_schemas.inputs import Exit

FROZEN = Path(__file__).parents[1] / "fixtures" / "agent-format-1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "machine_boot", lambda: "frozen")
    return Folder(shutil.copytree(FROZEN, tmp_path / "n1"))


def test_the_frozen_folder_opens(folder):
    saved = state.load(folder)
    book = Book(saved, {"cpu": 8}, [])
    book.connected(["c2"])
    assert book.report() == (["c2", "c3"], [Exit("c1", 3)])
    assert [(order.container, order.env["RATE"]) for order in book.orders()] == [("c2", "0.1"), ("c3", "0.1")]
    assert [folder.read_receipt(name).exit_code for name in ("c1", "c2", "c3")] == [3, None, 0]
    assert spool.read(folder.log("c3"), "stdout", saved.shipments["c3"].offsets["stdout"], 100) == (7, b"after\n")
    assert saved.position is not None and saved.seen > 0


def test_a_newer_format_is_refused_by_name_and_left_alone(folder):
    folder.state.write_text(newer := '{"format": 2, "containers": "changed"}')
    with pytest.raises(TreadleError, match=r"state\.json has format 2.*upgrade"):
        state.load(folder)
    assert folder.state.read_text() == newer
