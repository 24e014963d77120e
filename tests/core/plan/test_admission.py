"""When a reservation is granted, on which nodes, and what a refusal says."""

import pytest

from tests.core.cluster import rejection
from tests.core.plan.scenario import PlanCluster, stage, times
from treadle_schemas import limits


def test_it_starts_as_early_as_fits(cluster):
    cluster.node("n1")
    assert times(cluster.reserve("a", stage(100), earliest=50)) == [(50, 150)]
    assert times(cluster.reserve("b", stage(60))) == [(150, 210)]
    assert times(cluster.reserve("c", stage(50))) == [(0, 50)]


def test_totals_never_grant(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, gpu=8)
        cluster.reserve(name, stage(100, gpu=4, nodes=[name]))
    assert times(cluster.reserve("whole", stage(10, gpu=8))) == [(100, 110)]


@pytest.mark.parametrize("nodes", [(53, 31), (31, 53)])
@pytest.mark.parametrize("sizes", [(30, 50), (50, 30)])
def test_two_stages_at_once_find_the_one_packing(cluster, nodes, sizes):
    for cores in nodes:
        cluster.node(f"n{cores}", cpu=cores)
    answer = cluster.reserve("r", *(stage(10, cpu=cores) for cores in sizes), earliest=10, deadline=20)
    assert times(answer) == [(10, 20), (10, 20)]


@pytest.mark.parametrize("models", ["AB", "BA"])
def test_an_earlier_reservation_is_repacked_off_a_node_that_a_later_one_needs(cluster, models):
    for model in models:
        cluster.node(model, labels={"ib": "", "model": model})
    cluster.reserve("any", stage(100, where="ib"), earliest=50)
    assert times(cluster.reserve("b", stage(100, where="model = B"), earliest=50)) == [(50, 150)]
    assert (cluster.nodes_of("any"), cluster.nodes_of("b")) == ({"A": 1}, {"B": 1})
    assert not cluster.of("reservation_moved")


def test_a_chain_of_repacks_on_more_nodes_than_are_tried_exhaustively(cluster):
    with cluster.together():
        for number in range(120):
            cluster.node(f"n{number}", labels={"zone": number // 30})
    for zones in ("0, 1", "1, 2", "2, 3"):
        cluster.reserve(zones, stage(10, 30, where=f"zone in ({zones})"), earliest=100, deadline=110)
    assert times(cluster.reserve("last", stage(10, 30, where="zone = 3"), earliest=100)) == [(100, 110)]
    assert set(cluster.nodes_of("0, 1")) == {f"n{number}" for number in range(30)}


def test_a_reservation_that_has_begun_is_not_repacked(cluster):
    cluster.node("n1")
    cluster.node("n2")
    cluster.reserve("open", stage(100))
    [node] = cluster.nodes_of("open")
    assert times(cluster.reserve("pinned", stage(10, nodes=[node]))) == [(100, 110)]


def test_nodes_racks_deny_and_the_apps_lists_all_bind(cluster):
    for number in range(6):
        cluster.node(f"n{number}", rack=f"r{number // 2}")
    cluster.do("restrict", app="app", deny={"nodes": ["n0"]})
    fields = {"nodes": ["n5"], "racks": ["r0", "r1"], "deny": {"nodes": ["n2"]}, "where": "node != n3"}
    cluster.reserve("r", stage(10, 2, **fields))
    assert cluster.nodes_of("r") == {"n1": 1, "n5": 1}
    assert cluster.reserve("more", stage(10, 3, **fields)).field == "stages[0].count"


def test_an_exclusive_label_must_be_asked_for(cluster):
    cluster.configure(exclusive=["team"])
    cluster.node("n1", labels={"team": "ml"})
    assert cluster.reserve("a", stage(10)).field == "stages[0].exclusive"
    assert times(cluster.reserve("b", stage(10, where="team = ml"))) == [(0, 10)]


def test_fractions_of_a_gpu_must_fit_on_devices(cluster):
    cluster.node("n1", gpu=2)
    assert cluster.reserve("three", stage(10, 3, gpu=0.6)).code == "no_room"
    assert times(cluster.reserve("six", stage(10, 6, gpu=0.3))) == [(0, 10)]


def test_the_stages_of_all_are_tried_in_another_order(cluster):
    cluster.node("n1")
    cluster.reserve("wall", stage(10), earliest=30)
    assert times(cluster.reserve("r", stage(10), stage(30), deadline=50)) == [(40, 50), (0, 30)]


def test_no_gap_waits_until_the_whole_chain_fits(cluster):
    cluster.node("n1")
    cluster.reserve("wall", stage(10), earliest=15)
    assert times(cluster.reserve("r", stage(10), stage(10), mode="order_no_gap")) == [(25, 35), (35, 45)]


def test_the_max_of_a_queue_and_of_its_parent_bind_over_time(cluster):
    cluster.configure(queues={"ml": {"max": {"cpu": 12}}, "ml.a": {"max": {"cpu": 8}}, "ml.b": {}})
    cluster.node("n1", cpu=64)
    assert "max of queue ml.a" in cluster.reserve("big", stage(10, 2), queue="ml.a").message
    cluster.reserve("a", stage(100), queue="ml.a")
    assert "max of queue ml," in cluster.reserve("b", stage(10), queue="ml.b", deadline=50).message
    assert times(cluster.reserve("b", stage(10), queue="ml.b")) == [(100, 110)]
    assert rejection(cluster.configure()).code == "conflict"


def test_a_recurring_window_is_kept_clear_of_windows_far_ahead(cluster):
    cluster.node("n1")
    cluster.reserve("once", stage("1h"), earliest="+300d")
    assert times(cluster.reserve("daily", stage("1h"), deadline="+6h", every="1d")) == [(3600, 7200)]
    assert times(cluster.reserve("later", stage("1h"), earliest="+900d1h"))[0][0] == 900 * 86400 + 7200
    assert times(cluster.reserve("weekly", stage("2h"), earliest="+2d", every="7d"))[0][0] == 2 * 86400 + 7200
    assert cluster.reserve("coprime", stage("2h"), every="25h").code == "no_room"


def test_a_recurring_window_that_has_passed_begins_with_its_next_turn(cluster):
    cluster.node("n1")
    cluster.until(255)
    assert times(cluster.reserve("r", stage(10), earliest=40, deadline=60, every=100)) == [(340, 350)]


def test_a_window_opens_late_enough_for_running_work_to_have_its_grace(cluster):
    cluster.node("n1")
    cluster.request("hog", cpu=8, grace=20)
    assert times(cluster.reserve("r", stage(10))) == [(20, 30)]
    assert cluster.stopping("hog")[0].deadline == 20


def test_a_deadline_cuts_the_grace_short_and_a_free_node_spares_it(cluster):
    cluster.node("n1")
    cluster.node("n2")
    cluster.request("hog", cpu=8, nodes=["n2"])
    assert times(cluster.reserve("free", stage(100))) == [(0, 100)]
    assert not cluster.stopping()
    assert times(cluster.reserve("urgent", stage(10), earliest=5, deadline=15)) == [(5, 15)]
    assert cluster.stopping("hog")[0].deadline == 5


def test_a_repeat_is_answered_again_and_other_content_conflicts(cluster):
    cluster.node("n1", labels={"a": ""})
    first = cluster.reserve("r", stage(60, where="a | b"), earliest="+100")
    cluster.advance(10)
    assert times(cluster.reserve("r", stage("1m", cpu="8000m", where="a OR b"), earliest="+100")) == times(first)
    assert cluster.reserve("r", stage(61, where="a | b"), earliest="+100").code == "conflict"
    assert len(cluster.state.timeline.reservations) == 1


def test_a_refusal_names_the_stage_the_constraint_and_the_earliest_time(cluster):
    cluster.node("n1", labels={"model": "A"})
    cluster.node("n2")
    cluster.reserve("first", stage(200, where="model = A"))
    answer = cluster.reserve("r", stage(10), stage(50, where="model = A"), mode="order", deadline=100)
    assert (answer.code, answer.field) == ("no_room", "stages[1]")
    assert "`model = A`" in answer.message and "deadline of 1970-01-01T00:04:10Z" in answer.message
    assert "is 1970-01-01T00:03:20Z (200)" in cluster.reserve("r", stage(5, where="model = A"), deadline=100).message
    assert 'did you mean "model"' in cluster.reserve("r", stage(5, where="modle = A")).message
    assert "even when empty" in cluster.reserve("r", stage(5, cpu=9)).message


@pytest.mark.parametrize(
    ("stages", "fields", "field", "code"),
    [
        ([stage(0)], {}, "stages[0].duration", "invalid"),
        ([stage(1), stage(1, where="a =")], {}, "stages[1].where", "invalid"),
        ([stage(1, nodes=[])], {}, "stages[0].nodes", "invalid"),
        ([stage(1, cpu=0)], {}, "stages[0].resources", "invalid"),
        ([stage(1)], {"earliest": 500, "deadline": 400}, "deadline", "invalid"),
        ([stage(1)], {"earliest": 0, "deadline": 50}, "deadline", "invalid"),
        ([stage(60)], {"deadline": "+30"}, "stages[0]", "no_room"),
        ([stage(1)], {"deadline": "+30", "every": 20}, "every", "invalid"),
        ([stage(1)], {"every": 0}, "every", "invalid"),
        ([stage(1)], {"queue": "nope"}, "queue", "not_found"),
        ([stage(1)], {"earliest": "+1826d"}, "earliest", "limit"),
        ([stage("1826d")], {}, "stages", "limit"),
        ([stage(1)] * (limits.STAGES + 1), {}, "stages", "limit"),
        ([stage(1, limits.RESERVED_CONTAINERS + 1)], {}, "stages", "limit"),
    ],
)
def test_what_is_wrong_is_rejected_by_field(cluster, stages, fields, field, code):
    cluster.node("n1")
    cluster.until(100)
    answer = cluster.reserve("r", *stages, **fields)
    assert (answer.field, answer.code) == (field, code)
    assert not cluster.state.timeline.claims.bookings


def test_the_plan_holds_only_so_many_stages():
    cluster = PlanCluster()
    cluster.node("n1")
    for number in range(limits.STAGES_IN_THE_PLAN // 10):
        cluster.reserve(f"r{number}", *[stage(1)] * 10, mode="order", earliest=100 + 10 * number)
    assert len(cluster.of("reserved")) == limits.STAGES_IN_THE_PLAN // 10
    assert cluster.reserve("more", stage(1)).code == "limit"


class TestYarnScenarios:
    """From YARN's tests of its planners, on 100 nodes of one core. Treadle always plans early."""

    @pytest.fixture(autouse=True)
    def fleet(self, cluster):
        with cluster.together():
            for number in range(100):
                cluster.node(f"n{number}", cpu=1)

    def test_simple(self, cluster):
        assert times(cluster.reserve("r", stage(10, 20, cpu=1), earliest=5, deadline=20)) == [(5, 15)]

    def test_order(self, cluster):
        cluster.reserve("full", stage(2, 100, cpu=1), earliest=30)
        answer = cluster.reserve("r", *[stage(10, 20, cpu=1), stage(20, 10, cpu=1)] * 2, mode="order", deadline=70)
        assert [start for start, _ in times(answer)] == [0, 10, 32, 42]

    @pytest.mark.parametrize(("counts", "chosen"), [((5, 20, 110), 0), ((110, 20, 5), 1)])
    def test_any(self, cluster, counts, chosen):
        answer = cluster.reserve("r", *(stage(10, n, cpu=1) for n in counts), mode="any", earliest=100, deadline=120)
        assert answer.stages == [{"stage": chosen, "start": 100, "end": 110}]

    def test_all(self, cluster):
        answer = cluster.reserve("r", stage(10, 5, cpu=1), stage(20, 20, cpu=1), earliest=100, deadline=120)
        assert times(answer) == [(100, 110), (100, 120)]

    @pytest.mark.parametrize(("mode", "durations"), [("order_no_gap", (1, 1)), ("any", (3, 2))])
    def test_impossible(self, cluster, mode, durations):
        cluster.reserve("most", stage(3, 90, cpu=1), earliest=11)
        stages = [stage(duration, 20, cpu=1) for duration in durations]
        assert cluster.reserve("r", *stages, mode=mode, earliest=10, deadline=15).code == "no_room"

    @pytest.mark.parametrize("lost", [range(30), range(70, 100), range(5, 95, 3)])
    def test_capacity_loss_drops_the_newest(self, cluster, lost):
        """YARN looks only a little ahead and so keeps both late ones; Treadle drops what it cannot keep at once."""
        for number in range(5):
            cluster.reserve(f"early{number}", stage(5, 20, cpu=1), earliest=1, deadline=6)
        for number in range(2):
            cluster.reserve(f"late{number}", stage(5, 50, cpu=1), earliest=10, deadline=15)
        cluster.send(*[{"type": "node_lost", "node": f"n{number}"} for number in lost])
        assert sorted(each.reservation for each in cluster.of("reservation_dropped")) == ["early3", "early4", "late1"]
