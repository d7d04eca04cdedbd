"""Seeded changes to one workload on a few nodes. The naive twin and the real controllers both judge them."""

from dataclasses import dataclass, replace
from random import Random

from tests.support import build
from tests.support.workloads import member, replica_set, with_metadata, with_spec

STRATEGY = {"Deployment": "strategy", "StatefulSet": "updateStrategy", "DaemonSet": "updateStrategy"}


@dataclass(frozen=True)
class Version:
    size: int
    cpu: int
    rule: str
    """Its pods `spread` over zones, spread with the same `revision` only, keep `apart`, or have no rule."""


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    room: tuple[int, ...]
    """Each node's CPUs. The nodes are in two zones by turns."""
    old: Version
    new: Version
    surge: int = 0
    unavailable: int = 1
    recreates: bool = False
    is_parallel: bool = False
    partition: int = 0
    quota: int | None = None

    def nodes(self):
        labels = {"pool": self.name}
        return [
            build.node(f"{self.name}-n{n}", cpu, zone=f"z{n % 2}", labels=labels)
            for n, cpu in enumerate(self.room)
        ]

    def quotas(self):
        hard = {"hard": {"requests.cpu": str(self.quota)}}
        return [build.manifest("ResourceQuota", "q", namespace=self.name, spec=hard)] * bool(self.quota)

    def manifest(self, version, image):
        keys = ["pod-template-hash" if self.kind == "Deployment" else "controller-revision-hash"]
        rule = {
            "": {},
            "spread": {"topologySpreadConstraints": [build.spread("w")]},
            "revision": {"topologySpreadConstraints": [build.spread("w", matchLabelKeys=keys)]},
            "apart": {"affinity": {"podAntiAffinity": build.pod_term("w")}},
        }[version.rule]
        size = None if self.kind == "DaemonSet" else version.size
        # With no kubelet, only a pod without a grace period ever finishes terminating.
        rule |= {"nodeSelector": {"pool": self.name}, "terminationGracePeriodSeconds": 0}
        made = build.workload("w", size, version.cpu, self.kind, self.name, **rule)
        made["spec"]["template"]["spec"]["containers"][0]["image"] = image
        limits = {"maxSurge": self.surge, "maxUnavailable": self.unavailable}
        if self.kind == "StatefulSet":
            limits = {"partition": self.partition}
            made = with_spec(made, podManagementPolicy="Parallel" if self.is_parallel else "OrderedReady")
        strategy = {"type": "Recreate"} if self.recreates else {"rollingUpdate": limits}
        return with_spec(made, **{STRATEGY[self.kind]: strategy})

    @property
    def before(self):
        return self.manifest(self.old, "app:1")

    @property
    def after(self):
        return self.manifest(self.new, "app:2")

    @property
    def homes(self):
        """The node of each old pod."""
        return [n % len(self.room) for n in range(self.old.size)]

    def objects(self):
        own = with_metadata(self.before, uid="w")
        owners = (
            [own, with_metadata(replica_set(own, "h", self.old.size), uid="h")]
            if self.kind == "Deployment"
            else [own]
        )
        pods = [member(owners[-1], f"w-{n}", f"{self.name}-n{home}") for n, home in enumerate(self.homes)]
        for pod in pods * (self.kind != "Deployment"):
            pod["metadata"]["labels"]["controller-revision-hash"] = "h"
        return [*self.nodes(), *self.quotas(), *owners, *pods]


def case_for(seed, most=3):
    random = Random(seed)
    kind = random.choice(["Deployment"] * 3 + ["StatefulSet"] * 2 + ["DaemonSet"])
    nodes, rules = random.randint(2, most), ["", "", "spread", "revision", "apart"]
    size = nodes if kind == "DaemonSet" else random.randint(1, most)
    old = Version(size, random.choice([1, 2, 2]), "" if kind == "DaemonSet" else random.choice(rules))
    old = replace(old, size=min(size, nodes)) if old.rule == "apart" else old
    new = replace(old, cpu=random.choice([old.cpu, old.cpu, 1, 2, 3]))
    if kind != "DaemonSet":
        size = max(1, old.size + random.choice([0, 0, 1, -1]))
        new = replace(new, size=size, rule=random.choice([old.rule, old.rule, *rules]))
    used = [old.cpu * len(range(n, old.size, nodes)) for n in range(nodes)]
    room = tuple(max(1, cpu + random.choice([0, 0, 1, 2, 3])) for cpu in used)
    limits = [(1, 0), (0, 1), (2, 0), (0, 2)] + [(1, 1), (1, 0)] * (kind == "Deployment")
    return Case(
        f"case-{seed}",
        *(kind, room, old, new, *random.choice(limits)),
        recreates=kind == "Deployment" and random.random() < 0.1,
        is_parallel=random.random() < 0.4,
        partition=random.choice([0, 0, 1]) * (kind == "StatefulSet"),
        quota=sum(used) + random.randint(0, 3) if random.random() < 0.3 else None,
    )
