"""Users' text cannot drive a terminal or a spreadsheet."""

import json
import os
import pty
import subprocess
import sys

from treadle.cli.tables import print_csv, print_json, print_table

NAME = "a\x1b[2J\x9b2J\u202eb"


def is_inert(text):
    return not set(text) & set("\x1b\x9b\u202e")


def test_a_table_spells_controls_out(capsys):
    print_table(["app"], [[NAME]])
    assert capsys.readouterr().out.splitlines()[1] == r"a\x1b[2J\x9b2J\u202eb"


def test_json_escapes_them_and_keeps_its_meaning(capsys):
    print_json({"app": NAME})
    text = capsys.readouterr().out
    assert is_inert(text) and json.loads(text) == {"app": NAME}


def test_a_csv_cell_is_no_formula(capsys):
    print_csv(["app", "hours"], [["=1+1", -2], [" @x", 0]])
    assert capsys.readouterr().out.splitlines()[1:] == ["'=1+1,-2", "' @x,0"]


def test_events_on_a_terminal_are_inert():
    line = json.dumps({"type": "request", "app": NAME, "id": "x", "resources": {"cpu": 1}})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "treadle", "simulate", "-", "--events", "-"]
    subprocess.run(command, input=line.encode(), stdout=theirs, stderr=subprocess.DEVNULL, check=True)
    text = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert is_inert(text) and json.loads(text.splitlines()[0])["app"] == NAME
