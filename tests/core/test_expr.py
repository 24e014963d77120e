"""Label expressions, by the nodes that they leave."""

import pytest

from tests.core.cluster import rejection

NODES = {
    "a": {"model": "A100", "mem": "80", "spot": ""},
    "b": {"model": "A100", "mem": 40, "fast": True},
    "c": {"model": "Tesla T4", "mem": "lots"},
    "d": {"zone": "zürich", "k8s.io/arch": "x86-64"},
}


@pytest.mark.parametrize(
    ("where", "nodes"),
    [
        ("spot", "a"),
        ("!spot", "bcd"),
        ("not spot", "bcd"),
        ("!!spot", "a"),
        ("model = A100", "ab"),
        ("model==A100", "ab"),
        ("model = a100", ""),
        ("model != A100", "cd"),
        ("model in (A100, 'Tesla T4')", "abc"),
        ("model not in (A100)", "cd"),
        ("model NOT IN (A100) AND zone", "d"),
        ('model = "Tesla T4"', "c"),
        ('spot = ""', "a"),
        ("mem >= 40", "ab"),
        ("mem > 40", "a"),
        ("mem < 80", "b"),
        ("mem <= 80.0", "ab"),
        ("mem > 9", "ab"),
        ("mem > -1", "ab"),
        ("!(mem > 40)", "bcd"),
        ("mem = 40", "b"),
        ("fast = true", "b"),
        ("spot | fast & zone", "a"),
        ("(spot | fast) & mem < 50", "b"),
        ("!spot & model", "bc"),
        ("!(spot & model)", "bcd"),
        ("spot || fast && model", "ab"),
        ("spot or not model and zone", "ad"),
        ("zone = zürich & k8s.io/arch = x86-64", "d"),
        ("node = c", "c"),
        ("node not in (a, b) & rack = default", "cd"),
        ("node & rack", "abcd"),
        ("(" * 64 + "spot" + ")" * 64, "a"),
        (" | ".join(f"k{i}" for i in range(1000)) + " | spot", "a"),
    ],
    ids=lambda value: value[:40],
)
def test_the_nodes_that_match(cluster, where, nodes):
    for name, labels in NODES.items():
        cluster.node(name, cpu=1, labels=labels)
    cluster.request("job", count=4, where=where)
    assert cluster.placed("job") == list(nodes)


@pytest.mark.parametrize("field", ["where", "prefer"])
@pytest.mark.parametrize(
    "text", ["a =", "a &", "& a", "(a", "a)", "a b", "a in ()", "a in b", "a = 'b", "!", "a = = b"]
)
def test_a_malformed_expression_is_rejected_with_its_column(cluster, field, text):
    rejected = rejection(cluster.request("job", **{field: text}))
    assert (rejected.code, rejected.field) == ("invalid", field)
    assert "at column" in rejected.message


def test_the_message_names_the_place_and_the_fault(cluster):
    rejected = rejection(cluster.request("job", where="gpu.model = & !spot"))
    assert rejected.message == 'where: expected a value after "=" at column 13 of "gpu.model = & !spot"'


@pytest.mark.parametrize("text", ["(" * 65 + "a" + ")" * 65, "!" * 5000 + "a"], ids=["parentheses", "negations"])
def test_an_expression_nests_at_most_64_deep(cluster, text):
    assert "64" in rejection(cluster.request("job", where=text)).message


def test_a_mistyped_label_gets_a_suggestion(cluster):
    cluster.node("n1", labels={"gpu.model": "A100"})
    cluster.request("job", where="gpu.modle = A100")
    assert 'did you mean "gpu.model"' in cluster.waiting("job").message
