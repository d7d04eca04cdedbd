"""Where the DaemonSet controller runs a pod, and how it ties the pod to its node."""

from msgspec.structs import replace

from podfit.model import api
from podfit.model.selectors import only_node, selects_node
from podfit.model.snapshot import Node
from podfit.model.taints import barring

_AUTOMATIC = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


def daemon_spec(spec: api.PodSpec) -> api.PodSpec:
    """With the tolerations that the controller adds, each in place of a timed one of the template's."""
    wanted = _AUTOMATIC + ((("network-unavailable", "NoSchedule"),) if spec.host_network else ())
    added = tuple(api.Toleration(f"node.kubernetes.io/{key}", "Exists", "", effect) for key, effect in wanted)
    own = tuple(each for each in spec.tolerations if replace(each, toleration_seconds=None) not in added)
    return replace(spec, tolerations=own + added)


def should_start(spec: api.PodSpec, node: Node) -> bool:
    return _selects(spec, node) and not barring(node.taints, spec.tolerations)


def may_stay(spec: api.PodSpec, node: Node) -> bool:
    return _selects(spec, node) and all(
        t.effect != "NoExecute" for t in barring(node.taints, spec.tolerations)
    )


def _selects(spec: api.PodSpec, node: Node) -> bool:
    return (
        spec.node_name in ("", node.name)
        and spec.node_selector.items() <= node.labels.items()
        and selects_node(spec.affinity.node_affinity.required, node.name, node.labels)
    )


def pinned(spec: api.PodSpec, node: str) -> api.PodSpec:
    """The node's name replaces the required node affinity."""
    nodes = replace(spec.affinity.node_affinity, required=only_node(node))
    return replace(spec, node_name="", affinity=replace(spec.affinity, node_affinity=nodes))


def target_node(spec: api.PodSpec) -> str | None:
    """The node that a DaemonSet's pod is on, or is meant for."""
    if spec.node_name:
        return spec.node_name
    required = spec.affinity.node_affinity.required
    for term in required.node_selector_terms if required else ():
        for field in term.match_fields:
            if field.operator == "In" and len(field.values) == 1:
                return field.values[0]
    return None
