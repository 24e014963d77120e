import httpx
import pytest

from tests.waiting import wait_for
from treadle.errors import TreadleError
from treadle.gateway.listening import listen
from treadle.gateway.tokens import Tokens

PAUSE = {"type": "pause"}


def test_only_health_and_the_pages_files_are_open(gateway):
    paths = [*gateway.get("/openapi.json").json()["paths"], "/openapi.json", "/", "/page/main.js"]
    for header in ("", "Bearer", "Bearer wrong", f"Basic {gateway.token}", f"Bearer {gateway.token[:-1]}", "Bearer é"):
        headers = {"Authorization": header.encode()}
        statuses = {
            path: gateway.request("POST" if path == "/v1/events" else "GET", path, headers=headers).status_code
            for path in paths
        }
        assert {path: status for path, status in statuses.items() if status != 401} == dict.fromkeys(
            ["/healthz", "/", "/page/main.js"], 200
        )
    assert gateway.get("/page/..%2Ftokens.py").status_code == 404
    assert "default-src 'none'" in gateway.get("/").headers["Content-Security-Policy"]


def test_neither_the_reader_nor_another_site_may_write(gateway, home):
    reader = {"Authorization": "Bearer " + (home / "read-token").read_text().strip()}
    assert gateway.get("/v1/nodes", headers=reader).status_code == 200
    for headers in (
        reader,
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert gateway.post("/v1/events", json=PAUSE, headers=headers).status_code == 403
    assert "Access-Control-Allow-Origin" not in gateway.options("/v1/events", headers={"Origin": "null"}).headers
    assert not gateway.read("cluster")["summary"]["paused"]
    assert gateway.post("/v1/events", json=PAUSE, headers={"Origin": gateway.url}).status_code == 200


def test_tokens_are_made_once_in_private_files(home):
    assert Tokens().admin == Tokens().admin
    assert {path.name: path.stat().st_mode & 0o777 for path in home.iterdir()} == {"token": 0o600, "read-token": 0o600}


def test_tokens_come_from_the_environment_or_from_files_as_people_save_them(home, monkeypatch):
    monkeypatch.setenv("TREADLE_TOKEN", "from-env")
    (home / "tokens").mkdir()
    (home / "tokens" / "autoscaler").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    tokens = Tokens()
    assert (tokens.find(b"from-env").name, tokens.find(b"from-file").name) == ("admin", "autoscaler")
    assert tokens.find(b"") is None
    monkeypatch.setenv("TREADLE_READ_TOKEN", "from-env")
    with pytest.raises(TreadleError, match="are the same"):
        Tokens()
    (home / "tokens" / "autoscaler").write_text("\n")
    with pytest.raises(TreadleError, match="autoscaler: a token is one word"):
        Tokens()


def test_an_address_without_a_host_is_loopback_and_a_bad_one_is_refused():
    listener = listen(":0")
    with listener.socket:
        assert listener.url.startswith("http://127.0.0.1:")
        with pytest.raises(TreadleError, match="address already in use"):
            listen(listener.url.removeprefix("http://"))
    for address in ("localhost", "127.0.0.1:", "127.0.0.1:70000", "127.0.0.1:-1"):
        with pytest.raises(TreadleError, match="has no port"):
            listen(address)


def test_the_command_keeps_the_token_out_of_its_log_and_stops_despite_an_open_stream(treadle, home):
    process = treadle.start("gateway", "--listen", "127.0.0.1:0")
    url = wait_for(process.output).split()[-1]
    token = (home / "token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.stream("GET", f"{url}/v1/stream", headers=headers, timeout=60, trust_env=False) as stream:
        assert stream.status_code == 200
        process.terminate()
        stream.read()
    assert process.wait() == 0
    assert process.output() == f"Treadle's gateway: {url}\n"
