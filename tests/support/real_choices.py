"""The real kube-scheduler's scores and victims, read from its log, and podfit's beside them."""

import re
from collections import Counter, defaultdict
from copy import deepcopy

import podfit as pf
from podfit.scheduler.cycle import Options
from podfit.scheduler.scoring.plugins import SCORERS
from podfit.scheduler.simulation import Run
from tests.support.contested_clusters import PLUGIN_GPU, full_cluster, priority_classes, scored_cluster
from tests.support.needs import ROOT
from tests.support.random_profiles import scoring_configuration
from tests.support.real_scheduler import Bench, full_name, gates_for

RECORDED_SCORES = ROOT / "tests" / "conformance" / "scores.jsonl.gz"
RECORDED_VICTIMS = ROOT / "tests" / "conformance" / "victims.jsonl.gz"
RELEASE = "1.34"
COLUMNS = {scorer.name: scorer.column for scorer in SCORERS}
PROFILES = (
    {},
    {},
    {"strategy": "most-allocated"},
    {"strategy": "most-allocated", "resources": {"cpu": 1, "memory": 2, PLUGIN_GPU: 5}},
)

_SCORE = re.compile(r'"Plugin scored node for pod".* pod="(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)')
_VICTIM = re.compile(r'"Preemptor Pod preempted victim Pod".* preemptor="(\S+)" victim="(\S+)" node="(\S+)"')


def _profile(options):
    weights = options.get("resources", {"cpu": 1, "memory": 1})
    strategy = {
        "type": "MostAllocated" if "strategy" in options else "LeastAllocated",
        "resources": [{"name": name, "weight": weight} for name, weight in weights.items()],
    }
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}


def observe_scores(plane, seed, *, with_profiles=False):
    """Each turn is one pod alone, in the cluster that the earlier turns have left."""
    objects, arrivals = scored_cluster(seed)
    options, turns = PROFILES[seed % len(PROFILES)], []
    config = {"profile": _profile(options)}
    plane.wipe()
    plane.create([*objects, *(claim for *claims, _ in arrivals for claim in claims)])
    if with_profiles:
        options, config = {}, scoring_configuration(seed, [pod for *_, pod in arrivals], PLUGIN_GPU)
    with plane.scheduler(verbosity=10, gates=gates_for(objects), **config) as process:
        for *claims, pod in arrivals:
            plane.create([pod])
            if node := Bench(plane, None, process).settle(pod)["spec"].get("nodeName"):
                held = [{"allocation": plane.get(claim)["status"]["allocation"]} for claim in claims]
                turns.append({"pod": pod, "claims": claims, "node": node, "held": held})
            else:
                plane.delete(pod)
        scores = defaultdict(lambda: defaultdict(dict))
        for pod, plugin, node, score in _SCORE.findall(process.log.read_text()):
            scores[pod][node][plugin] = int(score)
    turns = [turn | {"scores": scores[full_name(turn["pod"])]} for turn in turns]
    objects += [config] * with_profiles
    return {"seed": seed, "options": options, "objects": objects, "turns": turns}


def compare_scores(case):
    """Counts, and a line for each difference. A pod with one feasible node is not scored, and does not count."""
    objects, counts, faults = list(case["objects"]), Counter(), []
    for turn in case["turns"]:
        pod, theirs = deepcopy(turn["pod"]), turn["scores"]
        if theirs:
            cluster = pf.from_objects([*objects, *turn["claims"], pod])
            answer = pf.simulate(cluster, pods=full_name(pod), release=RELEASE, **case["options"])
            ours = {row["node"]: row for row in answer.scores.to_dicts()}
            totals = {node: sum(scores.values()) for node, scores in theirs.items()}
            is_top = [totals.get(node) for node in answer.placements["node"]] == [max(totals.values())]
            wrong = [
                f"seed {case['seed']}, {full_name(pod)} on {node}: {ours.get(node)} against {theirs.get(node)}"
                for node in ours.keys() | theirs.keys()
                if not (node in ours and node in theirs and _are_equal(ours[node], theirs[node]))
            ]
            faults += wrong
            counts.update({"scored pods": 1, "on a top node": is_top, "with every score equal": not wrong})
        pod["spec"]["nodeName"] = turn["node"]
        objects += [pod, *(c | {"status": s} for c, s in zip(turn["claims"], turn["held"], strict=True))]
    return counts, faults


def _are_equal(row, scores):
    return row["total"] == sum(scores.values()) and all(
        row[c] == scores.get(n, 0) for n, c in COLUMNS.items()
    )


def observe_victims(plane, seeds):
    """All the clusters at once. With no kubelet, victims stay terminating."""
    cases = [dict(zip(("objects", "arrivals"), full_cluster(seed), strict=True), seed=seed) for seed in seeds]
    objects = [each for case in cases for each in case["objects"]]
    plane.wipe()
    plane.create([*priority_classes(), *objects])
    with plane.scheduler(verbosity=2, gates=gates_for(objects)) as process:
        for turn in range(2):
            pods = [case["arrivals"][turn] for case in cases if turn < len(case["arrivals"])]
            plane.create(pods)
            for pod in pods:
                _await_preemption(plane, process, pod)
        taken = _VICTIM.findall(process.log.read_text())
    for case in cases:
        names = set(map(full_name, case["arrivals"]))
        case["victims"] = sorted({each for each in taken if each[0] in names})
    return cases


def _await_preemption(plane, process, pod):
    if Bench(plane, None, process).settle(pod)["status"].get("nominatedNodeName"):
        done = re.compile(f'"Async Preemption finished completely".* preemptor="{full_name(pod)}"')
        process.wait_for(lambda: done.search(process.log.read_text()), f"the victims of {full_name(pod)}")


def compare_victims(case):
    """The preemptions that come before any victim has gone. Without a kubelet there are no others."""
    order = list(map(full_name, case["arrivals"]))
    cluster = pf.from_objects([*priority_classes(), *case["objects"], *case["arrivals"]])
    answer = pf.simulate(cluster, order=order, release=RELEASE)
    snapshot = cluster._snapshot
    early = Run(snapshot, snapshot.pending, Options(), first=order).preemptions
    ours = sorted(answer.preemptions["by", "pod", "node"].rows()[: sum(len(each.victims) for each in early)])
    theirs = sorted(map(tuple, case["victims"]))
    counts = Counter(
        {
            "full clusters": 1,
            "with a preemption": bool(theirs),
            "victims": len(theirs),
            "alike": ours == theirs,
        }
    )
    return counts, [] if ours == theirs else [f"seed {case['seed']}: {ours} against {theirs}"]
