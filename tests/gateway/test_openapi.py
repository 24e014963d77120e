import os
import subprocess
import sys

CONTRACT = ["events", "nodes", "queues", "apps", "apps/{app}", "plan", "history", "demand", "stream"]


def test_it_describes_every_route_of_the_protocol(gateway):
    described = gateway.get("/openapi.json").json()
    assert {f"/v1/{path}" for path in CONTRACT} | {"/metrics", "/healthz"} <= described["paths"].keys()
    assert described["components"]["schemas"]["input.Request"]["required"] == ["type", "app", "id", "resources"]


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(gateway, tmp_path):
    """TREADLE_TEST_EXAMPLES=300 makes it a long run."""
    gateway.node("n1", labels={"a": "b"})
    gateway.submit("0", "0", count=9)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {gateway.token}", "--exclude-path", "/v1/stream"]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--phases", "fuzzing", "--seed", "1", "--suppress-health-check", "all", "--request-timeout", "60"]
    command += ["--max-examples", os.environ.get("TREADLE_TEST_EXAMPLES", "10")]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
