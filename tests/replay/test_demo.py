from collections import Counter
from itertools import takewhile

from treadle.replay.demo import lines
from treadle.replay.simulator import simulate
from treadle_schemas import outputs


def test_the_demo_fleet_keeps_working_and_nothing_is_rejected():
    seen = simulate(takewhile(lambda line: line.get("at", 0) <= 700, lines()), until_ms=700_000)
    assert [output.message for output in seen if isinstance(output, outputs.Rejected)] == []
    kinds = Counter(type(output) for output in seen)
    assert kinds[outputs.Reserved] == 4 and kinds[outputs.Drained] >= 1
    assert kinds[outputs.Finished] > 0.75 * kinds[outputs.Accepted]
    assert {"no_node", "quota", "window"} <= {output.code for output in seen if isinstance(output, outputs.Waiting)}
