"""Three agents and two schedulers on real Kafka, while an agent and the leader are killed and restarted."""

import signal
from collections import Counter

from tests.agent.lab import processes_under
from tests.waiting import wait_for
from treadle.client.blocking import connect
from treadle_schemas.outputs import Released

COMMANDS = 1000


def test_each_of_a_thousand_commands_runs_and_is_recorded_once(treadle, tidy, kafka, cluster, home, tmp_path):
    treadle.env["TREADLE_BUS"] = kafka
    schedulers = [treadle.start("scheduler") for _ in range(2)]

    def start_agent(node):
        return treadle.start("agent", "--run", "--node", node, "--cpu", 8)

    def kill_an_agent():
        agents["n2"].kill()
        agents["n2"].wait()
        agents["n2"] = start_agent("n2")

    def kill_the_leader():
        def latest_lead(scheduler):
            return max((line for line in scheduler.output().splitlines() if "leading as" in line), default="")

        leader = max(schedulers, key=latest_lead)
        leader.kill()
        schedulers[schedulers.index(leader)] = treadle.start("scheduler")

    agents = {node: start_agent(node) for node in ("n1", "n2", "n3")}
    mishaps = {150: [kill_an_agent], 400: [kill_the_leader], 700: [kill_the_leader, kill_an_agent]}
    with connect(kafka, cluster, patience=60) as client:
        app = client.app("app")
        app.request(
            "warm", count=3, gang=True, spread={"by": "node"}, resources={"cpu": 1}, command=["true"]
        ).finished()
        command = ["sh", "-c", "echo $TREADLE_INDEX >> ran; sleep 0.03; echo $TREADLE_INDEX"]
        request = app.request("short", count=COMMANDS, resources={"cpu": 1}, command=command, cwd=str(tmp_path))
        ends = []
        for event in request.events():
            if isinstance(event, Released):
                ends.append(event)
                for mishap in mishaps.pop(len(ends), ()):
                    mishap()
        assert request.finished() == "succeeded"
        wait_for(lambda: sum(log.last for log in client.logs("app", "short")) == COMMANDS)
        printed = [int(log.text) for log in client.logs("app", "short") if log.stream]

    everything = list(range(COMMANDS))
    assert not mishaps
    assert sorted(end.index for end in ends) == everything
    assert Counter((end.reason, end.attempt, end.exit_code) for end in ends) == {("finished", 1, 0): COMMANDS}
    assert {end.node for end in ends} == set(agents)
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == sorted(printed) == everything
    assert treadle.run("replay", "--verify").returncode == 0
    for agent in agents.values():
        agent.send_signal(signal.SIGTERM)
    assert [agent.wait(30) for agent in agents.values()] == [0, 0, 0]
    wait_for(lambda: not processes_under(home), what="the last process to end")
