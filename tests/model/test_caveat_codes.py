"""Caveats have codes that last, and an answer has only those that could change it."""

import ast
import json
import pickle
import re
from dataclasses import replace

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store, snapshot_of
from podfit.model.caveats import UNCODED, Caveat, Weight, arranged, missing_kinds
from tests.support import build
from tests.support.build import node, pod
from tests.support.needs import ROOT
from tests.support.workloads import deployed, with_metadata

ABSENT = ["csinodes", "limitranges", "poddisruptionbudgets", "resourceslices", "services"]


def codes(answer):
    return [caveat.code for caveat in answer.caveats]


def lacking_kinds(*objects):
    store = snapshot_of(pf.from_objects([node("a"), node("b"), *objects])).store
    return from_store(replace(store, gaps=(missing_kinds("There are no {}.", ABSENT),)))


def live(manifest):
    return with_metadata(manifest, uid="1")


def test_the_manual_has_exactly_the_codes_of_the_source():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "toolkit").rglob("*.py")]
    calls = (each for tree in trees for each in ast.walk(tree) if isinstance(each, ast.Call))
    firsts = [call.args[0] for call in calls if getattr(call.func, "id", "") in ("Caveat", "Doubt")]
    in_source = {each.value for each in firsts if isinstance(each, ast.Constant)} | {UNCODED}
    table = (ROOT / "docs" / "caveats.md").read_text(encoding="utf-8").partition("## Codes")[2]
    in_manual = re.findall("`(.*?)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)))
    assert sorted(in_manual) == sorted(in_source)
    assert all(re.fullmatch("[a-z]+(-[a-z]+)*", code) for code in in_source)


def test_one_line_serves_for_a_code_and_the_weightiest_comes_first():
    alike = [Caveat("alike", f"`{name}` is odd. It may fail.", Weight.DETAIL) for name in "abcde"]
    harms = [Caveat("harm", f"`{name}` is lost.", Weight.DISRUPTION) for name in "abcde"]
    lines = arranged([*alike, Caveat("doubt", "Maybe."), *harms])
    assert [line.code for line in lines] == ["harm", "doubt", "alike"]
    assert lines[0] == " ".join(harms)
    assert lines[2] == "`a` is odd. `b` is odd. `c` is odd. There are 2 more like these. It may fail."
    assert arranged([*pickle.loads(pickle.dumps(lines)), alike[4]]) == lines


@pytest.mark.parametrize(
    ("objects", "ask", "named"),
    [
        ([live(pod("p"))], pf.check, None),
        ([pod("p")], pf.check, "limitranges"),
        ([live(pod("p", claims=["c"])), build.claim("c"), live(pod("q"))], pf.check, "resourceslices"),
        (
            [live(pod("p", claims=["c"])), build.claim("c"), live(pod("q"))],
            lambda c: pf.check(c, pods="default/q"),
            None,
        ),
        (
            [live(pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}]))],
            pf.check,
            "csinodes",
        ),
        ([live(pod("p"))], pf.simulate, "services"),
        (deployed("web", ["a"]), pf.check, None),
        (deployed("web", ["a"]), pf.consolidate, "limitranges or poddisruptionbudgets"),
        (deployed("web", ["a"]), lambda c: pf.check(c.drain("a")), "limitranges or poddisruptionbudgets"),
    ],
)
def test_a_missing_kind_is_named_only_by_the_answers_that_read_it(objects, ask, named):
    found = [caveat for caveat in ask(lacking_kinds(*objects)).caveats if caveat.code == "missing-kinds"]
    assert found == ([f"There are no {named}."] if named else [])


def test_what_could_only_help_is_no_caveat_of_a_yes():
    cluster = pf.from_objects(
        [node("a", labels={"karpenter.sh/nodepool": "x"}), pod("p"), pod("huge", cpu=9)]
    )
    assert (codes(pf.check(cluster)), codes(pf.check(cluster, pods="default/p"))) == (["autoscaler"], [])


def test_a_caveat_about_other_pods_is_left_out():
    cluster = pf.from_objects([node("a"), pod("p"), pod("q", schedulerName="volcano")])
    assert codes(pf.check(cluster, pods="default/q")) == ["other-scheduler"]
    assert codes(pf.check(cluster, pods="default/p")) == []


@pytest.mark.parametrize(
    ("seconds", "expected"), [({"tolerationSeconds": 60}, ["short-toleration"]), ({}, [])]
)
def test_a_short_toleration_of_a_devices_taint(seconds, expected):
    tolerations = [{"key": "xid", "operator": "Exists", "effect": "NoExecute", **seconds}]
    gpus = build.resource_slice("a", [build.device("gpu-0", taints=["xid:NoExecute"])])
    claim = build.claim("c", build.exactly(tolerations=tolerations))
    answer = pf.check(pf.from_objects([node("a"), build.device_class(), gpus, claim, pod("p", claims=["c"])]))
    assert (answer.verdict, codes(answer)) == ("feasible", expected)


def test_codes_survive_saving_and_older_snapshots_load_whole(tmp_path):
    cluster = lacking_kinds(pod("bare", on="a"), live(pod("p"))).drain("a")
    cluster.save(file := tmp_path / "cluster.json")
    assert codes(pf.load(file)) == codes(cluster) == ["ownerless-pods", "missing-kinds"]
    assert codes(pf.check(pf.load(file))) == ["ownerless-pods"]
    data = json.loads(file.read_text())
    del data["podfit"]["caveatCodes"]
    file.write_text(json.dumps(data))
    assert sorted(pf.check(pf.load(file)).caveats) == sorted(cluster.caveats)
    assert codes(pf.load(file)) == [UNCODED] * 2


def test_codes_survive_pickling_json_and_sweeps():
    cluster = pf.from_objects([node("a"), node("b"), pod("x", on="a"), pod("y", on="b")])
    answer = pickle.loads(pickle.dumps(pf.check(cluster.drain("a"))))
    assert codes(answer) == json.loads(json.dumps(answer.to_dict()))["caveat_codes"] == ["ownerless-pods"]
    frame = pf.sweep(cluster, drain="node", workers=0, progress=False)
    assert frame.select("caveat_codes", "alert").rows() == [(["ownerless-pods"], "disruptive")] * 2


def test_silencing_leaves_the_headline():
    answer = pf.check(pf.from_objects([node("a"), pod("x", on="a")]).drain("a"))
    quiet = answer.without_caveats("ownerless-pods", "autoscaler")
    assert (quiet.caveats, quiet.summary, quiet.alert) == ((), answer.summary, "disruptive")
    assert "[ownerless-pods]" in repr(answer)
    with pytest.raises(pf.InputError, match="each code as an argument"):
        answer.without_caveats(["autoscaler"])
