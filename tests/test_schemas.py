"""The generated JSON Schemas and the AsyncAPI document."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.core.oracle.trial import Trial
from tools import schemas
from treadle_schemas import topics

TOPIC_OF = {each.__struct_config__.tag: name for name, topic in schemas.TOPICS.items() for each in topic.structs}


def validator(name):
    schema = json.loads((schemas.FOLDER / "json" / f"{name}.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_they_are_current():
    paths = [*schemas.FOLDER.glob("json/*"), schemas.FOLDER / "asyncapi.yaml"]
    stored = {path.relative_to(schemas.FOLDER).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    assert stored == schemas.files(), "run `python -m tools.schemas`"


def test_every_public_topic_has_a_channel_whose_messages_lead_to_their_schemas():
    channels = yaml.safe_load((schemas.FOLDER / "asyncapi.yaml").read_text(encoding="utf-8"))["channels"]
    assert set(channels) == set(topics.ALL) - {topics.JOURNAL, topics.SNAPSHOTS, topics.LEASE}
    for channel in channels.values():
        for tag, message in channel["messages"].items():
            path, name = message["payload"]["$ref"].split("#/$defs/")
            schema = json.loads((schemas.FOLDER / path).read_text(encoding="utf-8"))
            assert schema["$defs"][name]["properties"]["type"] == {"enum": [tag]}


def test_real_messages_validate():
    by_fields = {(each["type"], *each): each for seed in range(8) for each in Trial(seed).run().story}
    validators = {name: validator(name) for name in schemas.TOPICS}
    messages = [each for each in by_fields.values() if each["type"] in TOPIC_OF]
    for message in messages:
        validators[TOPIC_OF[message["type"]]].validate({key: message[key] for key in message if key != "at"})
    assert {"heartbeat", "configure", "request", "allocated", "stopping", "waiting"} <= {m["type"] for m in messages}


@pytest.mark.parametrize("fault", [{"cuont": 2}, {"count": 0}, {"relax": "always"}, {"type": "pause"}], ids=str)
def test_a_wrong_request_does_not(fault):
    request = {"type": "request", "app": "a", "id": "b", "resources": {"cpu": 1}}
    assert validator("requests").is_valid(request)
    assert not validator("requests").is_valid(request | fault)
