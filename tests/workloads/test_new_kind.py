"""A kind that podfit has never heard of, in one file, works everywhere once it is in the list of kinds."""

import json
import random
import shlex
from collections import Counter
from itertools import product
from typing import ClassVar

import pytest
import yaml

import podfit as pf
from podfit.workloads.adapter import PodSet, Section, Workload
from podfit.workloads.kinds import KINDS
from tests.support import build
from tests.support.brute_force import all_fit, placeable_sets
from tests.support.workloads import caveats, contents, job, member, owned, with_metadata, with_spec
from tests.workloads.crew import CREW, ROLE, Crew

TAINT = "team=a:NoSchedule"
ROLES = ("lead", "hand")


@pytest.fixture(autouse=True)
def kinds():
    """The list of kinds, with Crew in it."""
    before = list(KINDS)
    KINDS.append(Crew)
    yield KINDS
    KINDS[:] = before


def template(role, cpu, **spec):
    return build.workload(role, cpu=cpu, **spec)["spec"]["template"]


def crew(hands=2, lead_cpu=1, hand_cpu=2, **hand):
    spec = {
        "lead": template("lead", lead_cpu),
        "hands": {"count": hands, "pod": template("hand", hand_cpu, **hand)},
    }
    return build.manifest("Crew", "c", "example.com/v1", "default", spec=spec)


def deployments(hands=2, lead_cpu=1, hand_cpu=2, **hand):
    # With this name, its pod is queued before the hands, as the Crew's lead is.
    return [
        with_metadata(build.workload("lead", 1, lead_cpu), name="chief"),
        build.workload("hand", hands, hand_cpu, **hand),
    ]


def pod_of(owner, role, name, on):
    pod = owner["spec"]["lead"] if role == "lead" else owner["spec"]["hands"]["pod"]
    made = member(with_spec(owner, template=pod), name, on)
    return with_metadata(made, labels={"app": role, CREW: "c", ROLE: role})


def running(hands=2):
    owner = crew(hands)
    pods = [pod_of(owner, "hand", f"hand-{n}", "a") for n in range(hands)]
    return pf.from_objects([build.node("a", 16), owner, pod_of(owner, "lead", "lead-0", "a"), *pods])


def census(cluster):
    return Counter((pod.profile.labels["app"], pod.state) for pod in cluster._snapshot.pods.values())


def patches(commands):
    words = [shlex.split(each) for each in commands if "patch crew.example.com c" in each]
    return [json.loads(each[each.index("-p") + 1]) for each in words]


@pytest.mark.parametrize(("name", "dump"), [("c.yaml", yaml.safe_dump), ("c.json", json.dumps)])
def test_it_loads_saves_and_loads_again(tmp_path, name, dump):
    manifest = with_spec(crew(3), motto="heave")
    manifest["spec"]["lead"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "s3cret"}]
    (tmp_path / name).write_text(dump(manifest))
    cluster = pf.load(tmp_path / name)
    assert census(cluster) == {("lead", "pending"): 1, ("hand", "pending"): 3}
    assert "Crew" not in caveats(cluster)
    cluster.save(tmp_path / "saved.json")
    assert "s3cret" not in (tmp_path / "saved.json").read_text()
    assert contents(pf.load(tmp_path / "saved.json")._snapshot) == contents(cluster._snapshot)


def test_its_schema_is_checked():
    with pytest.raises(pf.InputError, match=r"spec\.hands\.count.*at most 99"):
        pf.from_objects([crew(100)])
    assert "does not model the field spec.rota" in caveats(pf.from_objects([with_spec(crew(), rota=1)]))


@pytest.mark.parametrize(("has_crew", "has_jobs"), list(product([True, False], repeat=2)))
def test_each_pod_counts_once_whichever_owners_are_in_the_dump(has_crew, has_jobs):
    owner = crew(3)
    jobs = {role: job(role, parallelism=n) for role, n in (("lead", 1), ("hand", 3))}
    for role, each in jobs.items():
        each["spec"]["template"]["metadata"]["labels"] |= {CREW: "c", ROLE: role}
    pods = [member(jobs[role], f"{role}-0", "a") for role in ROLES]
    above = [owner] * has_crew + [owned(each, "Crew", "c") for each in jobs.values()] * has_jobs
    cluster = pf.from_objects([build.node("a"), *pods, *above])
    lacking = {("hand", "pending"): 2} if above else {}
    assert census(cluster) == {("lead", "running"): 1, ("hand", "running"): 1, **lacking}
    assert {pod.workload for pod in cluster._snapshot.pods.values()} == {"default/crew/c"}
    if has_crew and has_jobs:
        with pytest.raises(pf.InputError, match="Its Crew would undo that"):
            cluster.scale("default/job/hand", 1)
        waiting = pf.from_objects([member(jobs["hand"], "hand-1"), *above]).apply(
            with_spec(owner, suspend=True)
        )
        assert census(waiting) == {("lead", "held"): 1, ("hand", "held"): 3}


def test_it_scales_one_pod_set():
    assert census(running().scale("default/c", 3))["hand", "pending"] == 1
    smaller = running().scale("default/crews/c", 1)
    assert census(smaller) == {("lead", "running"): 1, ("hand", "running"): 1}
    assert smaller.changes[-1].sentence == "Scale Crew default/c to 1 hand."
    assert patches(smaller.changes[-1].commands) == [{"spec": {"hands": {"count": 1}}}]


def test_applying_replaces_the_pods_of_the_changed_template_alone():
    assert census(running().apply(crew(hand_cpu=3))) == {("lead", "running"): 1, ("hand", "pending"): 2}
    assert census(running().apply(crew(lead_cpu=3))) == {("lead", "pending"): 1, ("hand", "running"): 2}
    assert census(running().apply(crew(hands=0))) == {("lead", "running"): 1}
    assert census(running().delete("default/c")) == {}


def test_tolerating_patches_both_templates():
    cluster = pf.from_objects([build.node("a", 16, taints=[TAINT]), crew()])
    tolerant = cluster.tolerate("default/c", TAINT)
    assert (pf.check(cluster).verdict, pf.check(tolerant).verdict) == ("infeasible", "feasible")
    paths = {step["path"] for patch in patches(tolerant.changes[-1].commands) for step in patch}
    assert paths >= {"/spec/lead/spec/tolerations", "/spec/hands/pod/spec/tolerations"}


def test_reserving_confines_both_pod_sets():
    nodes = [build.node(name, 4) for name in "abc"]
    answer = pf.taints_to_reserve(pf.from_objects([*nodes, crew(2, 1, 2)]), "default/c")
    assert (len(answer.reserved), answer.optimal) == (2, True)
    placed = pf.check(answer.cluster).placements
    assert (len(placed), set(placed["node"])) == (3, set(answer.reserved))
    assert all(pod.profile.spec.affinity.node_affinity.required for pod in answer.cluster._snapshot.pending)
    paths = [step["path"] for patch in patches(answer.cluster.changes.commands) for step in patch]
    assert {path.split("/")[2] for path in paths} == {"lead", "hands"}


def twins(seed):
    """Returns one cluster with a Crew, and the same with a Deployment for each pod set."""
    rng = random.Random(seed)
    nodes = [build.node(f"n{n}", rng.randint(3, 6), taints=[TAINT] * (n == seed % 4)) for n in range(3)]
    shape = {"hands": rng.randint(2, 3), "lead_cpu": rng.randint(1, 2), "hand_cpu": rng.randint(2, 3)}
    shape |= {"affinity": {"podAntiAffinity": build.pod_term("lead")}} if seed % 2 else {}
    owner, (lead, hand) = crew(**shape), deployments(**shape)
    ours = [owner, pod_of(owner, "hand", "hand-0", "n1")]
    return pf.from_objects([*nodes, *ours]), pf.from_objects(
        [*nodes, lead, hand, member(hand, "hand-0", "n1")]
    )


def answers(cluster, hands):
    """Returns what each question says, without the names of planned pods, which differ between twins."""
    check, room = pf.check(cluster), pf.headroom(cluster, hands)
    lifts = [pf.taints_to_lift(cluster, by=by) for by in ("lifting", "tolerating")]
    broken, evicted = pf.taints_to_break(cluster), pf.evictions(cluster.taint("n1", "down:NoExecute"))
    pending = next(pod.name for pod in cluster._snapshot.pending if pod.profile.labels["app"] == "hand")
    study = pf.taint_study(cluster, candidates=["n0"], levels=[0.5], new_pods=2, trials=1)
    return {
        "check": (check.verdict, check.upper_bound),
        "place": len(pf.place(cluster).placements),
        "fit": pf.fit(cluster, pending).feasible_nodes,
        "formula": pf.formula(cluster).check().verdict,
        "headroom": (room.count, room.optimal, census(room.cluster)),
        "lift": [(each.verdict, pf.check(each.cluster).verdict) for each in lifts] + [lifts[0].cost],
        "keep": len(pf.taints_to_keep(cluster).needless),
        "break": (broken.verdict, broken.survives),
        "consolidate": pf.consolidate(cluster).saving,
        "evictions": (len(evicted.pods), len(evicted.unplaced)),
        "simulate": pf.simulate(cluster).placements["node"].to_list(),
        "study": study.results.rows(),
        "races": pf.races(cluster, bound=4).verdict,
        "diff": len(pf.diff(cluster, cluster.scale(hands, 4)).placements),
        "drain": census(cluster.drain("n1")),
        "sweep": pf.sweep(cluster, pf.check, replicas={hands: [1, 5]}, workers=0, progress=False)[
            "verdict"
        ].to_list(),
    }


@pytest.mark.parametrize("seed", range(3))
def test_every_question_answers_as_for_deployments(seed):
    ours, theirs = twins(seed)
    assert answers(ours, "default/c") == answers(theirs, "default/hand")


def test_a_report_names_it():
    assert "default/c" in pf.report(pf.from_objects([build.node("a"), crew(4)]), format="markdown")


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_brute_force(seed):
    cluster, _ = twins(seed)

    def fits(edited):
        return all_fit(edited._snapshot, edited._snapshot.pending)

    most = max(map(len, placeable_sets(cluster._snapshot, cluster._snapshot.pending)))
    assert len(pf.place(cluster).placements) == most
    assert (pf.check(cluster).verdict == "feasible") == fits(cluster)
    if fits(cluster):
        full = pf.headroom(cluster, "default/c").cluster
        assert fits(full)
        assert not fits(full.scale("default/c", census(full).total()))


class Borrowing(Section, frozen=True):
    crew: str
    copies: int


class Job(Workload, frozen=True, kw_only=True):
    """It has a built-in kind's name, no template of its own, and two pods for each unit of its size."""

    spec: Borrowing

    default_api_version: ClassVar[str] = "batch.example.com/v1"
    plural, shares_name, size_field = "jobs", True, "spec.copies"

    def pod_sets(self, store):
        lender = store.of(Crew).get(f"{self.metadata.namespace}/{self.spec.crew}")
        return [PodSet(lender.spec.lead, 2 * self.size)] if lender else []

    @property
    def size(self):
        return self.spec.copies

    def resized(self, size):
        return Job(api_version=self.api_version, metadata=self.metadata, spec=Borrowing(self.spec.crew, size))


def test_a_kind_may_share_a_name_and_borrow_a_template(kinds):
    kinds.append(Job)
    other = build.manifest("Job", "j", "batch.example.com/v1", "default", spec={"crew": "c", "copies": 1})
    reference = {"apiVersion": "batch.example.com/v1", "kind": "Job", "name": "j", "controller": True}
    pod = with_metadata(build.pod("p", on="a", labels={"app": "lead"}), ownerReferences=[reference])
    cluster = pf.from_objects([build.node("a"), crew(0), other, job("j"), pod])
    name = "default/job.batch.example.com/j"
    assert Counter(pod.workload for pod in cluster._snapshot.pods.values()) == {
        "default/crew/c": 1,
        "default/job/j": 1,
        name: 2,
    }
    assert "patch job.batch.example.com j" in cluster.scale(name, 2).changes[-1].commands[0]
    assert "Job default/j" in cluster.scale("default/job/j", 2).changes[-1].sentence
    assert name not in {pod.workload for pod in cluster.delete(name)._snapshot.pods.values()}
    # Four pods of one cpu are there already, and each further unit is two.
    assert pf.headroom(cluster.apply(build.node("b", 5)), name).count == 2
    for edit in (lambda: cluster.tolerate(name, TAINT), lambda: pf.taints_to_reserve(cluster, name)):
        with pytest.raises(pf.InputError, match="template is in another object"):
            edit()
