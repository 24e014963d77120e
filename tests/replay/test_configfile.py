import pytest

from treadle.errors import TreadleError
from treadle.replay.configfile import read_config


def read(tmp_path, text):
    (path := tmp_path / "c.toml").write_text(text)
    return read_config(path)


def test_a_queue_s_path_needs_no_quotes(tmp_path):
    plain = read(tmp_path, "[queues.prod]\nmax.cpu = 4\n[queues.prod.etl]\nweight = 2\n[queues.a.b]")
    assert plain == read(tmp_path, '[queues.prod]\nmax = {cpu = 4}\n[queues."prod.etl"]\nweight = 2\n[queues."a.b"]')
    assert sorted(plain.queues) == ["a.b", "prod", "prod.etl"]


def test_a_number_in_quotes_is_read_and_an_empty_file_can_be_refused(tmp_path):
    assert read(tmp_path, '[queues.a]\nweight = "2"').queues["a"].weight == 2
    assert read(tmp_path, "# nothing").queues == {}
    with pytest.raises(TreadleError, match="it is empty"):
        read_config(tmp_path / "c.toml", allow_empty=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[queues.a]\nwieght = 2", 'queues.a.wieght: unknown field; did you mean "weight"'),
        ("[queues.a]\ngaurantee = {cpu = 2}", 'did you mean "guarantee"'),
        ('[queues.a.b]\n[queues."a.b"]', "has two tables"),
        ('driver_where = "a &"', "driver_where: expected a label"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(TreadleError, match=words):
        read(tmp_path, text)
