"""Runs the commands of every edit and every fix on a real control plane, and compares the result with podfit's.

`make conformance-commands` runs this at length.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

import podfit as pf
from podfit.model import api
from tests.cluster.test_real_controllers import pod_facts
from tests.support import awkward_objects as awkward
from tests.support import build
from tests.support.control_plane import CONTROLLERS, start_control_plane
from tests.support.processes import wait_for

ALL_CONTROLLERS = (*CONTROLLERS, "statefulset", "job", "garbagecollector", "taint-eviction-controller")
CLAIMING = ("api", "statefulset/db", "set", "batch", "solo", "named")
PLAIN = ("web", "manual", "queued", "debugged")


def facts(cluster):
    """What the scheduler would see, and the templates from which later claims will be made."""
    snapshot = cluster._snapshot
    found = Counter(pod_facts(snapshot, pod) for pod in snapshot.pods.values() if pod.state != "ended")
    found.update(repr((node.name, sorted(node.labels.items()))) for node in snapshot.nodes)
    found.update(repr((key, each.spec)) for key, each in snapshot.store.of(api.ResourceClaimTemplate).items())
    found.update(cluster.taints.rows())
    return found


def is_at_rest(cluster):
    """Whether the controllers have made every pod and claim that they will, and no claim too many."""
    snapshot = cluster._snapshot
    used = {key for pod in snapshot.pods.values() for key in pod.claims} | {"default/own"}
    return not any(pod.planned for pod in snapshot.pending) and used == set(
        snapshot.store.of(api.ResourceClaim)
    )


class Trial:
    """One seeded cluster on the server. Each action leaves it as podfit predicted, or fails."""

    def __init__(self, plane, seed):
        self.plane, self.rng, self.counts = plane, random.Random(seed), Counter()
        self.objects = awkward.seeded_objects(self.rng)

    def run(self, actions):
        self.plane.wipe()
        self.plane.create(self.objects)
        awkward.debug(self.plane, "debugged")
        with self.plane.controllers(ALL_CONTROLLERS):
            self._settle(None)
            for action in actions:
                self.bind("web", [name for name in self.cluster.nodes["node"] if name[0] == "n"])
                action(self)
        return self.counts

    def bind(self, deployment, nodes):
        for pod in self.cluster._snapshot.pending:
            if pod.workload == f"default/deployment/{deployment}":
                name = pod.source.metadata.name
                binding = build.manifest("Binding", name, target={"name": self.rng.choice(nodes)})
                self.plane.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
                self.cluster = None
        self.cluster = self.cluster or self._read()

    def _read(self):
        return pf.from_kube(kubeconfig=self.plane.kubeconfig, progress=False)

    def _settle(self, predicted):
        def agrees():
            time.sleep(0.3)
            self.cluster = self._read()
            return is_at_rest(self.cluster) and (predicted is None or facts(self.cluster) == facts(predicted))

        try:
            wait_for(agrees, "the controllers", timeout=40)
        except TimeoutError:
            real, expected = facts(self.cluster), facts(predicted or self.cluster)
            raise AssertionError(
                f"{predicted and predicted.changes}\nOnly real: {real - expected}\nOnly predicted: "
                f"{expected - real}\n{self.cluster.pods.select('pod', 'state', 'planned').rows()}"
            ) from None

    def follow(self, name, predicted, commands=None):
        """The commands must find the cluster by themselves: the shell's own kubeconfig is empty."""
        commands = predicted.changes.commands if commands is None else commands
        (self.plane.folder / "manifests.yaml").write_text(yaml.safe_dump_all(predicted.changes.manifests))
        self.plane.shell(commands, KUBECONFIG="/dev/null")
        self._settle(predicted)
        self._check_unread_fields()
        self.counts[name] += bool(commands)

    def edit(self, method, *args, **options):
        self.follow(method, getattr(self.cluster, method)(*args, **options))

    def fix(self, question, *args, **options):
        answer = question(self.cluster, *args, timeout=120, **options)
        name = f"{question.__name__} {options.get('by', '')}".strip()
        self.follow(name, answer.cluster, getattr(answer, "commands", None))

    def _check_unread_fields(self):
        for kind in ("ResourceClaim", "ResourceClaimTemplate"):
            for each in map(awkward.devices_of, self.plane.list(kind, build.DRA)):
                assert each["config"] == awkward.config_for(each)
        for each in (*self.plane.list("Pod"), *self.plane.list("Job", "batch/v1")):
            assert awkward.pod_spec_of(each)["containers"][0]["env"] == awkward.ENVIRONMENT

    def subject(self, names):
        """Returns one of these workloads and pods. A drain may have deleted a bare pod."""
        pods = self.cluster._snapshot.pods.values()
        present = {(pod.workload or pod.name).rpartition("/")[2] for pod in pods}
        return "default/" + self.rng.choice([name for name in names if name.rpartition("/")[2] in present])

    def busy_node(self):
        """A node with running pods, if one has any. `n0` stays, for the pods that select it."""
        nodes = [node for node in self.cluster._snapshot.nodes if node.name[0] == "n" and node.name != "n0"]
        return max(nodes, key=lambda node: len(self.cluster._snapshot.residents[node.index])).name


def taint_and_untaint(trial):
    trial.edit("taint", ["n0", "g0"], ["a=1:NoSchedule", "b:PreferNoSchedule"])
    trial.edit("untaint", ["n0", "g0"], trial.rng.choice(("a", "b")))


def taint_and_untaint_devices(trial):
    trial.edit("taint_devices", "g0", "repair=y:NoSchedule")
    trial.edit("untaint_devices", f"g0/gpu-{trial.rng.randrange(12)}")


def tolerate(trial):
    names = [f"default/{name}" for name in trial.rng.sample((*CLAIMING, "manual", "agent"), 3)]
    trial.edit("tolerate", [*names, "default/queued"], "team=ml:NoExecute", seconds=trial.rng.randrange(99))


def tolerate_on_devices(trial):
    trial.edit(
        "tolerate", ["default/" + name for name in trial.rng.sample(CLAIMING, 3)], "worn", devices=True
    )


def set_alternatives(trial):
    for name in trial.rng.sample(CLAIMING, 2):
        order = trial.rng.sample(awkward.ALTERNATIVES, trial.rng.randint(1, 3))
        trial.edit("set_alternatives", f"default/{name}", order)


def drain_and_uncordon(trial):
    trial.edit("drain", node := trial.busy_node())
    trial.edit("uncordon", node)


def cordon_and_remove(trial):
    trial.edit("cordon", node := trial.busy_node())
    trial.edit("remove_nodes", node)


def disrupt(trial):
    trial.edit(
        "disrupt", node := trial.busy_node(), "terminating", effect=trial.rng.choice(("default", None))
    )
    trial.edit("disrupt", node, trial.rng.choice((None, "candidate")))


def scale_and_nominate(trial):
    trial.edit("scale", trial.subject(("api", "statefulset/db", "set", "batch")), 2)
    trial.edit("nominate", "default/picky", "n0")


def apply_and_delete(trial):
    trial.edit("apply", awkward.deployment("extra", 2), awkward.furnished(build.pod("spare")))
    trial.edit("delete", "default/extra", "default/spare")


def lift(trial):
    trial.edit("taint", "n0", "lift:NoSchedule")
    trial.edit("taint_devices", ["g0", "g1"], "lift:NoSchedule")
    trial.fix(pf.taints_to_lift, pods=["default/picky", "default/named"], by="lifting")


def lift_by_tolerating(trial):
    trial.edit("taint", ["g0", "g1"], "pass:NoSchedule")
    trial.edit("taint_devices", ["g0", "g1"], "pass:NoSchedule")
    trial.fix(pf.taints_to_lift, pods=trial.subject(CLAIMING), by="tolerating")
    trial.edit("untaint", ["g0", "g1"], "pass")


def keep(trial):
    trial.edit("taint", "g1", "needless:PreferNoSchedule")
    trial.fix(pf.taints_to_keep)


def reserve_nodes(trial):
    for names in (PLAIN, CLAIMING):
        trial.fix(pf.taints_to_reserve, trial.subject(names), pods="default/picky", by="node", evict=True)


def reserve_devices(trial):
    trial.fix(pf.taints_to_reserve, trial.subject(CLAIMING), pods="default/picky", by="device")


def break_and_mend(trial):
    anywhere = [{"operator": "Exists", "effect": "NoSchedule"}]
    trial.edit("apply", awkward.deployment("pinned", nodeSelector={build.HOST: "n0"}, tolerations=anywhere))
    trial.bind("pinned", ["n0"])
    trial.fix(pf.taints_to_break, pods="default/pinned", candidates="n0")
    trial.edit("untaint", "n0", "podfit/lost")


def consolidate(trial):
    trial.fix(pf.consolidate, candidates=trial.busy_node(), pods="default/picky")


def headroom(trial):
    trial.fix(pf.headroom, "default/api", pods="default/picky")
    trial.edit("scale", "default/api", 1)


PLAIN_EDITS = (
    *(taint_and_untaint, taint_and_untaint_devices, drain_and_uncordon, cordon_and_remove),
    *(scale_and_nominate, apply_and_delete),
)
"""`test_real_controllers.py` runs these edits too."""
FIXES_AND_REPLACEMENTS = (
    *(reserve_nodes, set_alternatives, tolerate, tolerate_on_devices, lift, lift_by_tolerating),
    *(disrupt, keep, reserve_devices, break_and_mend, consolidate, headroom),
)
ACTIONS = (*FIXES_AND_REPLACEMENTS, *PLAIN_EDITS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--actions", type=int, default=len(ACTIONS), help="how many to draw for each seed")
    options, counts, failures = parser.parse_args(), Counter(), 0
    with tempfile.TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        for seed in range(options.first, options.first + options.seeds):
            trial = Trial(plane, seed)
            try:
                trial.run(trial.rng.sample(ACTIONS, options.actions))
            except (AssertionError, ChildProcessError, pf.InputError) as error:
                failures += 1
                print(f"Seed {seed}: {type(error).__name__}: {error}", flush=True)
            counts += trial.counts
            print(f"After seed {seed}, {counts.total()} lists of commands have agreed.", flush=True)
    print(f"{counts.total()} lists of commands agreed, and {failures} seeds failed: {dict(counts)}")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
