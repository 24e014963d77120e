import json
import os
import pty
import subprocess
import sys
from html.parser import HTMLParser

from tests.replay.journals import node, request, write_lines

LINES = [
    node("a", 2),
    node("b", 2),
    request("job", count=9, runtime=60),
    request("bad", where="x ="),
    request("big", 3),
]


def test_the_report_says_what_waits_and_what_was_rejected(treadle, tmp_path):
    printed = treadle.run("simulate", write_lines(tmp_path / "f.jsonl", LINES)).stdout
    assert "9 finished" in printed and "too_big" in printed and "f.jsonl:4" in printed


def test_outputs_go_to_stdout_and_are_the_same_under_any_hash_seed(treadle, tmp_path):
    text = write_lines(tmp_path / "f", LINES).read_text()
    runs = [
        treadle.run("simulate", "-", "--events", "-", "--json", input=text, env={"PYTHONHASHSEED": s}) for s in "12"
    ]
    assert runs[0].stdout == runs[1].stdout
    assert sum(json.loads(line)["type"] == "allocated" for line in runs[0].stdout.splitlines()) == 9
    assert json.loads(runs[0].stderr)["waits"]["longest"] == 120


def test_config_replaces_the_file_s_default_and_until_sets_the_duration(treadle, tmp_path):
    default = {"type": "configure", "if_version": 0, "config": {"queues": {"q": {}}}}
    file = write_lines(tmp_path / "f", [default, node("n", 8), request("job", count=8, queue="q", runtime="2h")])
    (tmp_path / "c.toml").write_text("[queues.q]\nmax = {cpu = 3}")
    report = json.loads(
        treadle.run("simulate", file, "--config", tmp_path / "c.toml", "--until", "3h", "--json").stdout
    )
    assert (report["containers"]["placed"], report["duration"], report["rejected"]) == (6, 3 * 3600, 0)


def test_a_run_that_cannot_start_exits_2_and_loses_no_file(treadle, tmp_path):
    file = write_lines(tmp_path / "f", LINES)
    before = file.read_text()
    for arguments in ([tmp_path / "absent", "--events", file], [file, "--events", file], [file, "--until", "soon"]):
        result = treadle.run("simulate", *arguments, check=False)
        assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert file.read_text() == before


def test_names_stay_text_on_the_terminal_and_in_the_page(treadle, tmp_path):
    file = write_lines(tmp_path / "f", [*LINES, request("<script>\x1b[2J", where="absent")])
    printed = treadle.run("simulate", file, "--report", tmp_path / "page.html").stdout
    assert "\x1b" not in printed and "<script>" in printed
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
    parser.feed((tmp_path / "page.html").read_text())
    assert sum(tag[0] == "polyline" for tag in tags) == 3
    assert not any({"script", "src", "href"} & set(tag) for tag in tags)


def test_a_long_run_shows_progress_on_a_terminal(tmp_path):
    file = write_lines(tmp_path / "f", [node("n"), request("job", count=1_000_000_000, runtime=1)])
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "treadle", "simulate", file], stderr=terminal) as process:
        os.close(terminal)
        try:
            assert b"\rsimulating: at " in os.read(screen, 1000)
        finally:
            process.kill()
            os.close(screen)
