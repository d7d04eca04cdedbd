"""A random cluster while it is being made."""

from dataclasses import dataclass, field
from random import Random

from tests.support import build

RACK = "example.com/rack"
STALE_NODE = "gone"
OTHER_NAMESPACE = "team"


@dataclass
class Draft:
    random: Random
    features: set
    newest: bool
    nodes: list = field(default_factory=list)
    running: list = field(default_factory=list)
    pending: list = field(default_factory=list)
    others: list = field(default_factory=list)
    twins: dict = field(default_factory=dict)  # A node's name -> the earlier node that it copies.

    @property
    def avoids_capacity_fault(self):
        """With consumable capacity on, 1.34 checks a request's nth device against the slice's nth device.

        That is a wrong verdict where the two differ, and a crash where the slice is shorter. So there a NIC
        is alone in its slice and in its request, and a node reaches one slice of GPUs.
        """
        return self.has("capacity") and not self.newest

    def chance(self, probability):
        return self.random.random() < probability

    def has(self, feature, probability=1.0):
        return feature in self.features and self.chance(probability)

    def pick(self, *options):
        return self.random.choice(options)

    def some(self, options, least=1, most=2):
        options = list(options)
        return self.random.sample(options, min(len(options), self.random.randint(least, most)))

    def node_names(self, stale=False):
        return [name_of(node) for node in self.nodes] + ([STALE_NODE] if stale else [])

    def of_kind(self, kind):
        return [other for other in self.others if other["kind"] == kind]

    def add_once(self, manifest):
        if manifest not in self.others:
            self.others.append(manifest)
        return name_of(manifest)

    def other_namespace(self):
        labels = {"team": "ml", "resource.kubernetes.io/admin-access": "true"}
        return self.add_once(build.manifest("Namespace", OTHER_NAMESPACE, labels=labels))

    def toleration(self, keys):
        toleration = {"key": self.pick(*keys)} | self.pick(
            {"operator": "Exists"},
            {"operator": "Exists"},
            {"value": "1"},
            {"operator": "Equal", "value": "2"},
        )
        if self.chance(0.15):
            toleration = {"operator": "Exists"}
        return toleration | self.pick({}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute"})


def name_of(manifest):
    return manifest["metadata"]["name"]


def namespace_of(manifest):
    return manifest["metadata"].get("namespace", "default")


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def nodes_where(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [expression(key, "In", *values)]}]}


def node_named(name):
    return {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", name)]}]}
