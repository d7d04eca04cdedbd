"""Comparing podfit with a case: a cluster's `objects`, with the real scheduler's `fits` and `chosen`."""

import gzip
import json

import z3

import podfit as pf
from tests.support.needs import ROOT
from tests.support.random_clusters import ALL, DEVICES, TOPOLOGY, random_cluster
from tests.support.real_scheduler import verdicts
from tests.support.replay import replay

RECORDED = ROOT / "tests" / "conformance" / "recorded.jsonl.gz"
NARROW_MIXES = (
    DEVICES,
    TOPOLOGY,
    {"nominations", "resources", "ports", *TOPOLOGY},
    {"volumes", "nominations"},
    {"nominations", "alternatives", "shared-claims"},
)


def observe(plane, name, objects):
    return {"name": name, "objects": objects, **verdicts(plane, objects)}


def mixed_cluster(seed, **options):
    """Half of the seeds draw from all features. The others take turns with narrow mixes, where rules meet more."""
    features = NARROW_MIXES[seed // 2 % len(NARROW_MIXES)] if seed % 2 else ALL
    return random_cluster(seed, features=features, **options)


def read_cases(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def fit_disagreements(case):
    cluster = pf.from_objects(case["objects"])
    answers = {pod: pf.fit(cluster, pod) for pod in case["fits"]}
    found = [
        f"{case['name']}: fit puts {pod} on {answers[pod].feasible_nodes}, the scheduler on {nodes}"
        for pod, nodes in case["fits"].items()
        if answers[pod].feasible_nodes != sorted(nodes)
    ]
    for choice in case.get("chosen", []) if not found else []:
        ours = sorted({name for name in answers[choice["pod"]].requests(choice["node"]) if "/" in name})
        if ours != choice["requests"]:
            found.append(f"{case['name']}: fit chooses {ours}, the scheduler {choice}")
    return found


def formula_disagreements(case):
    """Pins each pod to each node that it passed in the exact encoding, and then to any of the others."""
    cluster, found = pf.from_objects(case["objects"]), []
    for pod, nodes in case["fits"].items():
        formula = pf.formula(cluster, pods=[pod])
        others = [node for node in formula.nodes if node not in nodes]
        for among, expected in (*(([node], "feasible") for node in nodes), (others, "infeasible")):
            verdict = formula.check(z3.Or([formula.on(pod, node) for node in among])).verdict
            if verdict != expected:
                found.append(f"{case['name']}: {pod} on {among} is {verdict}; the scheduler passes {nodes}")
    return found


def replay_answer(plane, objects, answer):
    return replay(plane, objects, answer.placements.to_dicts(), answer.devices.to_dicts())
