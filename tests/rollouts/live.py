"""Rolls seeded changes out under the real controllers and scheduler, and compares how they end with `rollout`."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import podfit as pf
from tests.rollouts.cases import case_for
from tests.support import build
from tests.support.control_plane import ApiError, start_control_plane

CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "resourcequota")
KINDS = {
    "v1": ("Node", "Pod", "ResourceQuota"),
    "apps/v1": ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
}
AGREEING = {True: ("finishes", "waits", "may stall"), False: ("stalls", "may stall")}
BATCH = 50


def dump(plane):
    """The objects of each case, by its name."""
    found = defaultdict(list)
    for each in (each for api, kinds in KINDS.items() for kind in kinds for each in plane.list(kind, api)):
        metadata = each["metadata"]
        found[metadata.get("namespace") or metadata["labels"]["pool"]].append(each)
    return found


def has_finished(case, objects):
    """As `kubectl rollout status` judges it."""
    (own,) = (each for each in objects if each["kind"] == case.kind)
    status, size = own["status"], own["spec"].get("replicas", len(case.room))
    counts = ("replicas", "updatedReplicas", "readyReplicas")
    if case.kind == "DaemonSet":
        counts = ("currentNumberScheduled", "updatedNumberScheduled", "numberReady")
    pods, updated, ready = (status.get(name, 0) for name in counts)
    is_current = status.get("observedGeneration") == own["metadata"]["generation"]
    return is_current and pods == ready == size and updated >= size - case.partition


def settle(plane, quiet, awaited, patience=90):
    """Stands in for kubelets until nothing has changed for `quiet` seconds and the `awaited` cases have finished."""
    deadline, last, since = time.monotonic() + patience, None, time.monotonic()
    while True:
        objects, now = dump(plane), time.monotonic()
        for pod in (each for own in objects.values() for each in own if each["kind"] == "Pod"):
            if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                with suppress(ApiError):
                    plane.patch(
                        pod, {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}, "/status"
                    )
        state = {
            (e["metadata"]["uid"], e["spec"].get("nodeName"), e["spec"].get("replicas"))
            for o in objects.values()
            for e in o
        }
        last, since = state, since if state == last else now
        if now > deadline or (
            now - since >= quiet and all(has_finished(c, objects[c.name]) for c in awaited)
        ):
            return objects
        time.sleep(0.4)


def compare(plane, seeds, quiet):
    """Returns each case with podfit's outcome and whether the real rollout finished."""
    cases = [case_for(seed, most=4) for seed in seeds]
    plane.wipe()
    for case in cases:
        plane.create([build.manifest("Namespace", case.name), *case.nodes(), *case.quotas()])
    with plane.controllers(CONTROLLERS), plane.scheduler(podMaxBackoffSeconds=1):
        apply(plane, [case.before for case in cases])
        # A case whose old pods do not all fit is kept, and starts with a pending pod.
        before = settle(plane, quiet, [case for case in cases if case.old.rule in ("", "apart")])
        answers = [pf.rollout(pf.from_objects(before[case.name]), case.after) for case in cases]
        outcomes = [answer.workloads["outcome"].item() for answer in answers]
        apply(plane, [case.after for case in cases])
        awaited = [case for case, answer in zip(cases, answers, strict=True) if answer.verdict == "feasible"]
        after = settle(plane, quiet, awaited)
    return [(c, outcome, has_finished(c, after[c.name])) for c, outcome in zip(cases, outcomes, strict=True)]


def apply(plane, manifests):
    plane.kubectl(
        "apply",
        "--validate=false",
        "-f",
        "-",
        stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}),
    )


def disagreements(results):
    return [
        (case, outcome, finished) for case, outcome, finished in results if outcome not in AGREEING[finished]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=200)
    options, results = parser.parse_args(), []
    seeds = range(options.first, options.first + options.seeds)
    with tempfile.TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        for start in range(0, len(seeds), BATCH):
            results += (batch := compare(plane, seeds[start : start + BATCH], quiet=10))
            print(*disagreements(batch), f"{len(results)} cases so far", sep="\n", flush=True)
    for (outcome, finished), count in sorted(Counter(each[1:] for each in results).items()):
        print(f"{count:4} podfit: {outcome}; real: {'finished' if finished else 'stalled'}")
    sys.exit(bool(disagreements(results)))


if __name__ == "__main__":
    main()
