"""`bind` runs an answer's pods where it put them."""

import json

import pytest

import podfit as pf
from podfit.cluster.cluster import replay_edit
from podfit.widgets.history import Study, WhatIf
from podfit.widgets.saved import encoded, read_study
from tests.support import build
from tests.support.random_clusters import ALL, DEVICES, random_cluster
from tests.support.workloads import contents, owned


def nodes_of(cluster):
    return dict(cluster.pods.filter(state="running").select("pod", "node").iter_rows())


@pytest.mark.parametrize("seed", range(40))
def test_bound_pods_hold_what_the_placement_gave_them(seed):
    features = [ALL - {"nominations"}, DEVICES, {"volumes", "resources"}][seed % 3]
    cluster = pf.from_objects(random_cluster(seed, features=features, release="newest"))
    answer = pf.place(cluster)
    after = cluster.bind(answer)
    assert nodes_of(after) == nodes_of(cluster) | dict(answer.placements.select("pod", "node").iter_rows())
    for row in answer.devices.iter_rows(named=True):
        results = after._snapshot.claims[row["claim"]].status.allocation.devices.results
        assert row["device"] in [each.device for each in results]
        assert row["claim"] in after._snapshot.pods[row["pod"]].claims
    assert pf.place(after).placements.is_empty()
    for change in after.changes:
        again = replay_edit(cluster, **json.loads(json.dumps(vars(change.call))))
        assert contents(again._snapshot) == contents(after._snapshot)


@pytest.mark.parametrize(("name", "ask"), [("gpu-cluster", pf.taints_to_lift), ("packed", pf.consolidate)])
def test_the_change_that_an_answer_proposes_is_made_first(name, ask):
    cluster = pf.example(name)
    answer = ask(cluster)
    after = cluster.bind(answer)
    assert after.pods.filter(state="pending").is_empty()
    assert after.changes[:-1] == answer.cluster.changes
    assert after.changes == answer.cluster.bind(answer).changes


def test_a_simulations_victims_leave():
    low = owned(build.pod("low", 3, on="a"), "ReplicaSet", "low")
    cluster = pf.from_objects([build.node("a"), build.node("b", 3), low, build.pod("high", 4, priority=9)])
    assert nodes_of(cluster.bind(pf.simulate(cluster))) == {"default/high": "a", "default/low": "b"}


def test_a_scenario_with_a_binding_is_saved_and_opened(tmp_path):
    cluster = pf.example("alternatives")
    after = cluster.bind(pf.check(cluster))
    (tmp_path / "saved.json").write_bytes(encoded(Study(WhatIf((cluster,)).then(after))))
    assert read_study(tmp_path / "saved.json").what_if.cluster.devices.equals(after.devices)


def test_what_cannot_be_bound_is_refused():
    cluster = pf.from_objects([build.node("a"), build.pod("one", 3, on="a"), build.pod("two", 2)])
    for given, words in [
        ({"default/two": "a"}, "default/two does not fit on a: too little cpu is free"),
        ({"default/two": "b"}, "no node 'b'"),
        ({"default/one": "a"}, "nothing would recreate it"),
        (pf.fit(cluster, "default/two"), "places no pods"),
    ]:
        with pytest.raises(pf.InputError, match=words):
            cluster.bind(given)
