import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from treadle import client as asynchronous
from treadle.client import Rejection, blocking
from treadle_schemas.inputs import Heartbeat


@pytest.mark.parametrize("name", ["Client", "App", "RequestHandle"])
def test_every_call_has_a_blocking_twin(name):
    def public(kind):
        return {attribute for attribute in vars(kind) if not attribute.startswith("_")}

    assert public(getattr(asynchronous, name)) - {"open", "close"} <= public(getattr(blocking, name))


def test_threads_share_a_client_which_leaves_none_behind(treadle, cluster):
    treadle.start("scheduler")
    with blocking.connect(cluster=cluster, patience=60) as client:
        client.send(Heartbeat(node="n1", resources={"cpu": 2}))
        app = client.app("etl")

        def work(id):
            request = app.request(id, count=5, resources={"cpu": 1})
            for container in request:
                app.release(container)
            return request.finished()

        with ThreadPoolExecutor() as pool:
            assert list(pool.map(work, "abcd")) == ["succeeded"] * 4
        with pytest.raises(Rejection) as raised:
            app.request("e", resources={"memory": 4})
        assert raised.value.field == "resources.memory"
    assert "treadle-client" not in [thread.name for thread in threading.enumerate()]
