import json

import pytest

from treadle.errors import TreadleError
from treadle.replay.importers import openb
from treadle.replay.simulator import simulate
from treadle_schemas.outputs import Allocated, Finished, Released

NODES = "sn,cpu_milli,memory_mib,gpu,model\nplain,8000,8192,0,\nv,64000,65536,8,V100\nt,64000,65536,2,T4\n"
TASKS = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time
late,1500,1024,1,460,T4|A10|T4,50,90,60
early,1000,0,2,1000,,5,20,
"""


def convert(tmp_path, tasks=TASKS, nodes=NODES, **options):
    (tmp_path / "tasks.csv").write_text(tasks)
    (tmp_path / "nodes.csv").write_text(nodes)
    return list(openb.convert([tmp_path / "tasks.csv", tmp_path / "nodes.csv"], **options))


def test_tasks_keep_their_sizes_times_and_models(tmp_path):
    outputs = simulate(convert(tmp_path))
    early, late = (output for output in outputs if isinstance(output, Allocated))
    assert (early.time, early.resources) == (5, {"cpu": 1, "gpu": 2})
    assert (late.time, late.node, late.resources) == (50, "t", {"cpu": 1.5, "gpu": 0.46, "memory": 1 << 30})
    assert [output.time for output in outputs if isinstance(output, Released)] == [20, 80]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ";") + ";;;;\n",
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: "Tasks, as of May\n\n" + text.replace("name,cpu_milli", '"Name","CPU Milli"'),
    ],
)
def test_a_spreadsheet_s_file_gives_the_clean_result(tmp_path, saved):
    assert convert(tmp_path, saved(TASKS), saved(NODES)) == convert(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1500", "1.500", "tasks.csv:2: cpu_milli: cannot use"),
        ("1500", "1,500", "tasks.csv:2: it has 10 cells"),
        ("early", "late", 'tasks.csv:3: name: "late" comes twice'),
        ("num_gpu", "gpus", 'tasks.csv:1: the header needs one column "num_gpu"'),
        ("2,1000", "2,500", "tasks.csv:3: gpu_milli"),
        (",5,20,\n", "", "tasks.csv:3: it has 6 cells"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, words):
    with pytest.raises(TreadleError, match=words):
        convert(tmp_path, TASKS.replace(old, new))


def test_packing_offers_130_percent_one_at_a_time_and_withdraws_what_does_not_fit(tmp_path):
    events = convert(tmp_path, packing=True, seed=3)
    assert events == convert(tmp_path, packing=True, seed=3) != convert(tmp_path, packing=True, seed=4)
    requests = {event["id"]: event for event in events if event["type"] == "request"}
    assert 11 < sum(event["resources"]["gpu"] for event in requests.values()) <= 13
    outputs = simulate(events)
    placed = [output for output in outputs if isinstance(output, Allocated)]
    withdrawn = [output for output in outputs if isinstance(output, Finished)]
    assert all(output.time == requests[output.request]["at"] for output in placed)
    assert withdrawn and len(placed) + len(withdrawn) == len(requests)


def test_alibaba_s_trace_runs(treadle, test_data):
    files = [test_data / "openb" / f"openb_{name}.csv" for name in ("node_list_gpu_node", "pod_list_gpuspec33")]
    events = treadle.run("import", "openb", *files).stdout
    report = json.loads(treadle.run("simulate", "-", "--json", input=events).stdout)
    assert (report["nodes"], report["requests"]["accepted"], report["rejected"]) == (1213, 8152, 0)
