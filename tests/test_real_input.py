"""The main job from end to end, with real processes on both buses, read back as an outsider would."""

import json
import re
import subprocess
from collections import Counter

from tests.waiting import need, wait_for


def outputs(treadle, bus_url, cluster, topic):
    if bus_url.startswith("kafka://"):
        kcat = [need("kcat"), "-b", bus_url.removeprefix("kafka://"), "-C", "-e", "-q", "-t", f"{cluster}.{topic}"]
        text = subprocess.check_output([*kcat, "-X", "isolation.level=read_committed"], timeout=60)
    else:
        text = treadle.run("tail", topic, "--from-start", "--until-idle", 0).stdout
    return sorted(map(json.loads, text.splitlines()), key=lambda output: output["seq"])


def start_scheduler(treadle):
    scheduler = treadle.start("scheduler")
    wait_for(lambda: "leading as" in scheduler.output())


def test_a_files_lines_take_effect_in_its_order_across_topics(treadle, bus_url, cluster):
    events = [{"type": "heartbeat", "node": "n1", "resources": {"cpu": 1}}]
    for turn in range(10):
        request = {"type": "request", "app": "a", "resources": {"cpu": 1}}
        events += [request | {"id": f"r{turn}-{index}"} for index in range(100)]
        events += [{"type": "pause"}, {"type": "sync", "app": "b"}, {"type": "drain", "node": "n1"}, {"type": "resume"}]
    text = "\n".join(json.dumps(event | {"ref": str(line)}) for line, event in enumerate(events))
    start_scheduler(treadle)
    treadle.run("publish", "-", input=text)

    def answered():
        refs = [int(out["ref"]) for out in outputs(treadle, bus_url, cluster, "outcomes") if out["type"] == "applied"]
        return len(refs) == len(events) - 1 and refs

    assert wait_for(answered) == list(range(1, len(events)))


def test_alibabas_trace_is_placed_within_capacity_and_verifies(treadle, bus_url, cluster, test_data, tmp_path):
    files = [test_data / "openb" / f"openb_{name}.csv" for name in ("node_list_gpu_node", "pod_list_gpuspec33")]
    path = tmp_path / "openb.jsonl"
    path.write_text(treadle.run("import", "openb", *files).stdout)
    events = list(map(json.loads, path.read_text().splitlines()))
    nodes = {event["node"]: event for event in events if event["type"] == "heartbeat"}
    requests = {(event["app"], event["id"]): event for event in events if event["type"] == "request"}
    assert len(nodes) == 1213
    start_scheduler(treadle)
    treadle.run("publish", path)

    def answered():
        told = outputs(treadle, bus_url, cluster, "outcomes") + outputs(treadle, bus_url, cluster, "allocations")
        about = {(out["app"], out["request"]) for out in told if out["type"] in ("allocated", "waiting", "finished")}
        return about == requests.keys() and told

    allocated = [output for output in wait_for(answered) if output["type"] == "allocated"]
    assert len({(output["app"], output["request"]) for output in allocated}) == len(allocated) > len(requests) / 2
    cores, devices = Counter(), Counter()
    for output in allocated:
        node, resources = output["node"], output["resources"]
        cores[node] += round(1000 * resources.get("cpu", 0))
        for device in output.get("gpus", []):
            assert device < nodes[node]["resources"]["gpu"]
            devices[node, device] += round(1000 * min(1, resources["gpu"]))
        if where := requests[output["app"], output["request"]].get("where"):
            assert nodes[node]["labels"]["gpu.model"] in re.findall(r"\w+", where)
    assert all(used <= 1000 * nodes[node]["resources"]["cpu"] for node, used in cores.items())
    assert max(devices.values()) == 1000
    print(f"{len(allocated):,} of {len(requests):,} placed;", treadle.run("replay", "--verify").stdout)
