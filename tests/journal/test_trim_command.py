import json

from tests.journal.writing import NODE, request
from treadle.journal import take_snapshot


async def test_trim_refuses_with_the_reason_and_leaves_the_audit_store_no_gap(embedded, scribe, treadle):
    env = {"TREADLE_CLUSTER": embedded.cluster}
    await scribe.write(NODE)
    treadle.run("history", env=env)
    refused = treadle.run("trim", env=env, check=False)
    assert refused.returncode == 1 and "`treadle snapshot` writes one now" in refused.stderr
    for id in "abc":
        await scribe.write(request(id))
        await take_snapshot(embedded)
    assert "deleted the journal up to entry 3" in treadle.run("trim", env=env).stdout
    history = treadle.run("history", "--json", "--app", "app", env=env).stdout
    assert {event["request"] for event in json.loads(history)} == set("abc")
