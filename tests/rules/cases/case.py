"""One row of the table, and the builders that several topics share."""

from tests.support import build as b

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Case:
    """`fits` has the names of the nodes that pass, with spaces between.

    `why` has a node's reasons in full, `served` a node's requests, and `caveat` words from a caveat.
    `unchecked` says why kube-scheduler 1.34 cannot confirm the case.
    """

    def __init__(self, *objects, fits, why=None, served=None, caveat=None, unchecked=None):
        self.objects = [one for each in objects for one in (each if isinstance(each, list) else [each])]
        self.fits, self.why, self.served = fits.split(), why or {}, served or {}
        self.caveat, self.unchecked = caveat, unchecked


def nodes(names, **rest):
    return [b.node(name, **rest) for name in names]


def on_release(minor, name):
    node = b.node(name)
    node["status"]["nodeInfo"] = {"kubeletVersion": f"v1.{minor}.0"}
    return node


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def on_label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def on_name(name, operator="In"):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def terminating(manifest):
    marks = {"deletionTimestamp": "2025-01-01T00:00:00Z", "finalizers": ["example.com/hold"]}
    return manifest | {"metadata": manifest["metadata"] | marks}


def priority_class(name, value, **rest):
    return b.manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **rest)
