import podfit as pf
from podfit.rules.state import State
from podfit.solve.core.problem import Problem
from podfit.solve.core.symmetry import node_classes
from tests.support.build import node, pod, spread

WEB = {"app": "web"}


def classes_of(objects, *marks, edited=False):
    snapshot = pf.from_objects(objects)._snapshot
    return node_classes(Problem(State(snapshot), snapshot.pending), *marks, edited=edited).members


def test_marks_nominations_and_room_set_nodes_apart():
    objects = [*map(node, "abcd"), node("small", "100m"), pod("p"), pod("waits", nominated="d")]
    assert classes_of(objects) == [[0, 1, 2], [3]]
    assert classes_of(objects, "xxyxx") == [[0, 1], [2], [3]]
    assert classes_of(objects, edited=True) == [[0, 1, 2], [3], [4]]


def test_lifting_tells_apart_two_nodes_of_a_zone_by_the_pods_that_they_would_bring_into_it():
    nodes = [node(name, zone="a", taints=["x:NoSchedule"]) for name in ("busy", "idle")]
    new = pod("new", labels=WEB, topologySpreadConstraints=[spread("web", nodeTaintsPolicy="Honor")])
    cluster = pf.from_objects(
        [*nodes, node("full", "100m", zone="b"), pod("old", on="busy", labels=WEB), new]
    )
    sets = [each for group in pf.taints_to_lift(cluster).minimal_sets() for each in group.sets()]
    assert [each["target"].to_list() for each in sets] == [["idle"]]
