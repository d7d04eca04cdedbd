"""Asks for a fix that keeps the user's own edits, since taking a what-if back is no fix for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from podfit.asking.effects import taints_of_edits
from podfit.asking.headline import AnyAnswer
from podfit.asking.taint_patterns import Protect, matcher, patterns_in
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.keys import by_key
from podfit.model.words import verb
from podfit.views.nodes.pools import ZONE_LABELS, zone_of

_CLOSING = ("cordon", "drain", "remove_nodes", "taint", "disrupt")


def keeping_edits(question: Callable[..., AnyAnswer], cluster: Cluster, **options: Any) -> AnyAnswer:
    """Asks `taints_to_lift`, `make_room` or `nodes_to_add`, with these options and those that keep the edits."""
    options |= (keeping := options_that_keep(question.__name__, cluster, **options))
    answer = question(cluster, **options)
    if not keeping or getattr(answer, "verdict", "") != "infeasible":
        return answer
    kept = verb(len(cluster.changes), "The edit itself is", "The edits themselves are")
    return replace(answer, _sentence=f"{answer.summary} {kept} kept.")


def options_that_keep(question: str, cluster: Cluster, **given: Any) -> dict[str, Any]:
    """Returns the options with which this question cannot take back an edit, if it needs any."""
    lifts = question == "taints_to_lift" or "lift" in given.get("allow", ())
    options = {
        "protect": lifts and _with_own_taints(cluster, given.get("protect")),
        "keep": question == "make_room" and _bound_pods(cluster),
        "avoid_zones": question == "nodes_to_add" and _lost_zones(cluster),
    }
    return {name: value for name, value in options.items() if value}


def _with_own_taints(cluster: Cluster, protect: Protect) -> list[str]:
    """Adds patterns for the edits' taints, if they have any. Where it can, a pattern covers no other taint."""
    if not (own := {taint for taint in taints_of_edits(cluster) if taint.blocks}):
        return []
    others = [taint for taint in every_taint(snapshot_of(cluster)) if taint.blocks and taint not in own]
    is_shared = cache(lambda pattern: any(map(matcher(pattern), others)))
    kinds = {taint: "cordon" if taint.origin == "cordon" else taint.spelling for taint in own}
    patterns = {taint.target if is_shared(kind) else kind for taint, kind in kinds.items()}
    return [*(["lifecycle"] if protect is None else patterns_in(protect)), *sorted(patterns)]


def _bound_pods(cluster: Cluster) -> list[str]:
    """Returns the pods that still run where the edits put them."""
    pods, calls = snapshot_of(cluster).pods, (change.call for change in cluster.changes)
    bound = {pod: node for call in calls if call.method == "bind" for pod, node in call.args[0].items()}
    return [
        name.replace("/", "/pod/", 1)
        for name, node in bound.items()
        if node and name in pods and pods[name].node == node
    ]


def _lost_zones(cluster: Cluster) -> list[str]:
    """Returns the zones whose every node the edits close or remove.

    Unless an edit names the zone, a node alone in its zone, or the only zone, is a loss of machines and no more.
    """
    now, closed = snapshot_of(cluster).node_by_name, {t.target for t in taints_of_edits(cluster) if t.blocks}
    zones = by_key(filter(zone_of, baseline_of(cluster).nodes), zone_of)
    reopened = {zone_of(node) for node in now.values() if node.name not in closed}
    calls = (change.call for change in cluster.changes if change.call.method in _CLOSING)
    by_zone = [call for call in map(str, calls) if any(label in call for label in ZONE_LABELS)]
    return [
        zone
        for zone, nodes in sorted(zones.items())
        if zone not in reopened
        and ((len(nodes) > 1 and len(zones) > 1) or any(zone in each for each in by_zone))
    ]
