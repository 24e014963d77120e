import random

import pytest

from tests.fuzz.targets import TARGETS

FINDINGS = [("config", b"locality_wait = nan"), ("quantity", b"nan")]


@pytest.mark.parametrize(("name", "data"), FINDINGS, ids=lambda value: value if isinstance(value, str) else "")
def test_what_the_fuzzer_found_is_refused_or_read(name, data):
    TARGETS[name][0](data)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_or_read(name):
    target, seeds = TARGETS[name]
    rng = random.Random(name)
    for _ in range(300):
        data = bytearray(rng.choice(seeds))
        start = rng.randrange(len(data))
        data[start : start + rng.randrange(3)] = rng.choice(
            [b"", b"-", b"0", b"9" * 20, b"e9", b"\n", rng.randbytes(1)]
        )
        target(bytes(data))
