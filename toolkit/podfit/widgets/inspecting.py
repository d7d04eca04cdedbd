"""What the explorer says of the pod or the node that was clicked."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from podfit.asking.evicted import with_evictions
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import inventory
from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted, listed, quoted, verb
from podfit.questions.check import Check
from podfit.questions.fit import Fit, explanation_of, fit
from podfit.views.blocks import Block, Table, Text
from podfit.views.frames.cluster import frame_of, model_of, requests_in_words
from podfit.views.nodes.pools import pool_of, zone_of
from podfit.views.nodes.usage import usage_of
from podfit.widgets.choices import device_uses
from podfit.workloads.lookup import members_of


class Details(NamedTuple):
    summary: str
    blocks: Sequence[Block] = ()


def details_of(cluster: Cluster, answer: Check, name: str, timeout: float) -> Details:
    """Describes a pod, a node, or a set of either such as a workload or a zone."""
    if not set(answer.unplaced).issubset(pod.name for pod in snapshot_of(cluster).waiting):
        cluster = with_evictions(cluster)
    snapshot = snapshot_of(cluster)
    if pod := snapshot.pods.get(name):
        if pod.state in ("terminating", "ended"):
            return Details(
                f"`{name}` is {pod.state}" + f", and still holds room on `{pod.node}`" * pod.holds_room + "."
            )
        if pod.state == "running" and (pod.is_daemon or pod.is_mirror):
            kind = "a DaemonSet pod" if pod.is_daemon else "a mirror pod"
            return Details(
                f"`{name}` runs on `{pod.node}`.", [Text(f"It is {kind}, and belongs to its node.")]
            )
        try:
            alone = fit(cluster, name.replace("/", "/pod/", 1), timeout=timeout)
        except InputError as error:
            return Details(f"`{name}` is {pod.state}.", [Text(str(error))])
        return _pod_details(pod, alone, answer)
    if node := snapshot.node_by_name.get(name):
        return _node_details(snapshot, node, answer)
    if members := [node for node in snapshot.nodes if name in (zone_of(node), pool_of(node))]:
        return Details(f"`{name}` has {counted(len(members), 'node')}.")
    try:
        pods = members_of(snapshot, name)
    except InputError:
        near = suggestion(name, [*snapshot.node_by_name, *snapshot.pods])
        return Details(f"This what-if has no pod, workload or node `{name}`.{near}")
    placed = dict(answer.placements.select("pod", "node").rows())
    rows = ((p.name, "placed" if p.name in placed else p.state, placed.get(p.name, p.node)) for p in pods)
    table = Table("Its pods", frame_of(rows, pod=str, state=str, node=str))
    return Details(f"`{name}` has {counted(len(pods), 'pod')}.", [table])


def _pod_details(pod: Pod, alone: Fit, answer: Check) -> Details:
    placement = answer.placements.filter(pod=pod.name)
    why = [Text(explanation_of(alone))] if explanation_of(alone) else []
    if pod.state == "running":
        stays = "Running pods stay where they are. If it had to start again, " + _room(alone, "would fit")
        return Details(f"`{pod.name}` runs on `{pod.node}`.", [Text(stays), *why])
    if len(placement):
        node = placement["node"][0]
        picks = (
            answer.devices.filter(pod=pod.name).group_by("request", "rank", maintain_order=True).agg("device")
        )
        table = Table("Its devices", picks.rename({"rank": "choice", "device": "devices"}))
        return Details(
            f"`{pod.name}` is placed on `{node}`.", [Text(_why_there(pod, node, alone)), table, *why]
        )
    if pod.name not in answer.unplaced:
        left_out = [] if pod.state == "held" else [Text("It is not among the pods to place.")]
        return Details(alone.summary, [*left_out, *why])
    if not alone.feasible_nodes:
        return Details(alone.summary, why)
    rivals = answer.placements.filter(pl.col("node").is_in(alone.feasible_nodes))["pod"]
    names = quoted(rivals, most=3)
    cause = (
        f"This placement gives that room to {names}." if names else "The pods placed elsewhere keep it out."
    )
    if answer.verdict == "unknown" or len(answer.placements) < answer.upper_bound:
        cause = f"The search ended before it found a place or ruled one out. {cause * bool(names)}"
    text = Text(f"On its own, {_room(alone, 'fits')} {cause}")
    return Details(f"`{pod.name}` is left without a place.", [text, *why])


def _room(alone: Fit, fits: str) -> str:
    found, tried = alone.feasible_nodes, "that the time reached" * bool(alone.unknown_nodes)
    if not found:
        return f"it {fits} on no node {tried}".strip() + "."
    nodes = f"{counted(len(found), 'node')} {tried}".strip()
    return f"it {fits} on {nodes}: {quoted(found)}."


def _why_there(pod: Pod, node: str, alone: Fit) -> str:
    nominated = "It is nominated to this node. " * (pod.nominated == node)
    if node in alone.unknown_nodes:
        return f"{nominated}It passes every filter there at its turn."
    if node not in alone.feasible_nodes:
        later = "It fits there only after the pods that are placed before it."
        return f"{nominated}{later} On its own, {_room(alone, 'fits')}"
    if len(alone.feasible_nodes) == 1 and not alone.unknown_nodes:
        return f"{nominated}That is the only node that takes it as things stand."
    return (
        f"{nominated}On its own, {_room(alone, 'fits')} This one works together with the other pods' places. "
        "kube-scheduler may choose another."
    )


def _node_details(snapshot: Snapshot, node: Node, answer: Check) -> Details:
    arrivals = [snapshot.pods[name] for name in answer.placements.filter(node=node.name)["pod"]]
    residents = snapshot.residents[node.index]
    home = ", ".join(
        f"{what} `{name}`" for what, name in (("zone", zone_of(node)), ("pool", pool_of(node))) if name
    )
    summary = f"`{node.name}` holds {counted(len(residents), 'pod')}"
    summary += (
        f", and {len(arrivals):,} more {verb(len(arrivals), 'is', 'are')} placed here." if arrivals else "."
    )
    marks = [f"`{taint.spelling}`" for taint in node.taints if taint.origin != "cordon"]
    facts = [f"It is in {home}.", "It is cordoned." * (len(marks) < len(node.taints))]
    facts.append(f"It is tainted {listed(marks, most=8)}." * bool(marks))
    devices = _devices(snapshot, node, answer)
    if devices.is_empty():
        gpus = gpus_in(node.allocatable)
        facts.append(f"It has {counted(gpus, 'GPU')} as an extended resource, and" if gpus else "It has")
        facts.append("no DRA devices.")
    pods = [(pod.name, "placed", requests_in_words(pod.profile.requests)) for pod in arrivals]
    pods += [(pod.name, pod.state, requests_in_words(pod.profile.requests)) for pod in residents]
    return Details(
        summary,
        [
            Text(" ".join(filter(None, facts))),
            Table("Devices", devices),
            Table("Resources, with the placed pods", _resources(snapshot, node, arrivals)),
            Table("Pods", frame_of(pods, pod=str, state=str, requests=str)),
        ],
    )


def _resources(snapshot: Snapshot, node: Node, arrivals: Sequence[Pod]) -> pl.DataFrame:
    asked = usage_of(snapshot, node, arrivals).requested
    rows = (
        (name, format_amount(name, asked.get(name, 0)), format_amount(name, amount))
        for name, amount in node.allocatable.items()
        if amount
    )
    return frame_of(rows, resource=str, requested=str, of=str)


def _devices(snapshot: Snapshot, node: Node, answer: Check) -> pl.DataFrame:
    stock = inventory(snapshot)
    uses = snapshot.derive(device_uses)
    given = defaultdict(list)
    for row in answer.devices.iter_rows(named=True):
        given["{driver}/{pool}/{device}".format(**row)].append(f"for {row['pod']} as {row['request']}")
    rows = []
    for device in stock.on_node[node.index]:
        state = [uses[device.id]] * (device.id in stock.holders or not given[device.id]) + given[device.id]
        state += [f"tainted `{taint.spelling}`" for taint in device.taints]
        rows.append((device.name, model_of(device) or device.driver, ", ".join(state)))
    return frame_of(rows, device=str, model=str, state=str)
