"""One snapshot with every pod that can exist during some rollouts: the old, the new, and those that wait."""

import dataclasses
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.rollout.changes import Update
from podfit.workloads.adapter import Workload
from podfit.workloads.admission import is_successor
from podfit.workloads.family import family_of
from podfit.workloads.pod_states import Memo, PodResolver
from podfit.workloads.replicas import Planner, is_active
from podfit.workloads.rollout_controller import Controller, PodMaker


class Rolling(NamedTuple):
    update: Update
    controller: Controller
    existing: Sequence[Pod]
    """Its pods at the start."""


class Stage(NamedTuple):
    snapshot: Snapshot
    """Here the claims of the rolling pods have no allocations, so that a ledger can hold and release them."""
    rolling: list[Rolling]
    unchecked: list[Update]
    """Those whose template changes under running pods, and whose controller's steps podfit does not know."""
    backlog: list[Pod]
    """The pending pods of other workloads."""
    allocations: dict[str, tuple[int, list[Pick]]]


def stage_for(before: Snapshot, updates: Sequence[Update]) -> Stage:
    resolver = _resolver(before, updates)
    taken = ChainMap(resolver.pods, {key: pod for key, pod in before.pods.items() if _exists(pod)})
    maker = PodMaker(Planner(before.nodes, taken), resolver.add)
    rolling, unchecked = [], []
    replaced: set[Pod] = set()
    for update in updates:
        family = family_of(before, update.workload)
        existing = list(filter(_exists, family.pods))
        is_new = not update.same_templates
        controller = update.workload.controller(update.before, family._replace(pods=existing), maker, is_new)
        if controller is None:
            unchecked += [update] if is_new and existing else []
        elif update.is_changed or controller.old or controller.withheld:
            rolling.append(Rolling(update, controller, existing))
            replaced.update(family.pods)
    # A terminating pod goes in the end, so nothing stalls on it.
    others = [
        pod for pod in before.pods.values() if pod not in replaced and pod.state in ("running", "pending")
    ]
    own = dict.fromkeys(
        p for each in rolling for p in (*each.existing, *each.controller.old, *each.controller.new)
    )
    staying = {key for pod in others if pod.node for key in pod.claims}
    held = {key: pod for pod in before.pods.values() if pod.node for key in pod.claims if key not in staying}
    claims = resolver.devices.claims | {
        key: replace(before.claims[key], status=api.ResourceClaimStatus())
        for key in held
        if key in before.claims
    }
    # A new pod can have the name of an old one.
    pods = {pod.name: pod for pod in others} | {f"{pod.name}#{n}": pod for n, pod in enumerate(own)}
    volumes = {**before.volume_claims, **resolver.volumes.claims}
    snapshot = Snapshot(before.store, before.nodes, pods, claims, volumes, before.gaps)
    kept = {key: pod for pod in own if pod.node for key in pod.claims if key in held}
    backlog = [pod for pod in others if not pod.node]
    return Stage(snapshot, rolling, unchecked, backlog, dict(_allocations(before, snapshot, kept)))


def _exists(pod: Pod) -> bool:
    return is_active(pod) and bool(pod.node or not (pod.planned or is_successor(pod.source)))


def _resolver(snapshot: Snapshot, updates: Sequence[Update]) -> PodResolver:
    """Returns a resolver that has made no replica, so that a pod of any name can be made."""
    store = snapshot.store
    policies = {kind: table for kind, table in store.tables.items() if not issubclass(kind, Workload)}
    # Admitted pods show the value of a PriorityClass that the input lacks.
    peers = {pod.spec.priority_class_name: pod for pod in store.of(api.Pod).values() if pod.spec.priority}
    samples = (api.Pod(metadata=api.Metadata(f"#{name}"), spec=pod.spec) for name, pod in peers.items())
    children = (child for update in updates for child in family_of(snapshot, update.workload).children)
    # A workload that is being deleted lacks no replica.
    idle = (
        replace(each, metadata=replace(each.metadata, deletion_timestamp="now"))
        for each in (*(update.workload for update in updates), *children)
    )
    tables: dict[type[api.Object], Mapping[str, api.Object]]
    tables = {**policies, api.Pod: {}, api.ResourceClaim: snapshot.claims}
    return PodResolver(
        dataclasses.replace(store, tables=tables).put([*samples, *idle]), snapshot.nodes, Memo()
    )


def _allocations(
    before: Snapshot, snapshot: Snapshot, users: dict[str, Pod]
) -> Iterator[tuple[str, tuple[int, list[Pick]]]]:
    matcher = snapshot.derive(DeviceMatcher)
    devices = {device.id: device for device in matcher.inventory.devices}
    for key, pod in users.items():
        claim, node = before.claims.get(key), snapshot.node_by_name.get(pod.node or "")
        if claim and claim.status.allocation and node:
            alternatives = matcher.need(claim.spec).alternatives
            picks = [
                Pick(key, next((a for a in alternatives if a.name == held.request), alternatives[0]), device)
                for held in claim.status.allocation.devices.results
                if alternatives and (device := devices.get(held.id))
            ]
            yield key, (node.index, picks)
