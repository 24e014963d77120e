import codecs
import gzip

import pytest

from treadle.errors import TreadleError
from treadle.files import open_output, read_text, read_toml
from treadle_schemas.config import Config

TOML = b'locality_wait = "5s"\n\n[queues."caf\xc3\xa9"]\nweight = 2\n'


@pytest.mark.parametrize(
    "data", [TOML, codecs.BOM_UTF8 + TOML.replace(b"\n", b"\r\n"), gzip.compress(codecs.BOM_UTF8 + TOML, mtime=0)]
)
def test_toml_reads_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "c.toml").write_bytes(data)
    config = read_toml(path, Config)
    assert (config.locality_wait, config.queues["café"].weight) == ("5s", 2)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"locality_wiat = 1", 'c.toml: locality_wiat: unknown field; did you mean "locality_wait"'),
        (b"\n\na = ", "c.toml: not TOML"),
        (b"\na = '\xe9'", "c.toml:2: this line is not UTF-8"),
        (TOML.decode().encode("utf-16"), "it is UTF-16; save it as UTF-8"),
        (gzip.compress(TOML, mtime=0)[:-12], "damaged or cut short"),
        (b"a = " + b"[" * 100_000, "nests too deep"),
        (gzip.compress(b" " * (5 << 20), mtime=0), "over the limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, data, words):
    (path := tmp_path / "c.toml").write_bytes(data)
    with pytest.raises(TreadleError, match=words):
        read_toml(path, Config)


def test_missing_places_are_named(tmp_path):
    with pytest.raises(TreadleError, match="absent: cannot read it"):
        read_text(tmp_path / "absent", 1)
    with pytest.raises(TreadleError, match="out: cannot write it"), open_output(tmp_path / "absent" / "out"):
        pass


def test_an_output_named_gz_is_packed(tmp_path):
    with open_output(tmp_path / "out.gz") as file:
        file.write(b"text")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"text"
