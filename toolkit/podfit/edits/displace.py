"""Taking pods off their nodes, with what that frees."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from podfit.edits.restarts import displaced
from podfit.model import api
from podfit.model.clock import paced
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.workloads.admission import as_successor
from podfit.workloads.claims import released
from podfit.workloads.family import template_of
from podfit.workloads.kinds import controller_kind
from podfit.workloads.pod_states import PLANNED_MARK
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import pinned, unbound


def movable(snapshot: Snapshot, nodes: Iterable[Node]) -> list[Pod]:
    """Returns the pods that a drain of these nodes evicts: all but DaemonSet and mirror pods."""
    residents = (pod for node in nodes for pod in snapshot.residents[node.index])
    return [pod for pod in residents if not (pod.is_daemon or pod.is_mirror)]


def evict(
    snapshot: Snapshot, pods: Iterable[Pod], *, delete: Iterable[Pod] = (), alone: bool = False
) -> Store:
    """Returns the objects with the pods off their nodes.

    Pods with a controller become pending under the same name. The rest vanish, as do those in `delete`. A terminating
    pod vanishes too, since its controller has replaced it already or will now. The other members of a group that
    restarts leave with one of `pods`, unless those go `alone`.
    """
    leaving = {pod.name: pod for pod in (pods if alone else displaced(snapshot, pods))}
    returning = {name: pod for name, pod in leaving.items() if pod.owners and pod.state == "running"}
    for pod in delete:
        leaving[pod.name] = pod
        returning.pop(pod.name, None)
    store = snapshot.store
    successors = [_successor(snapshot, pod) for pod in paced(returning.values())]
    kept = {
        f"{pod.metadata.namespace}/{status.resource_claim_name}"
        for pod in successors
        for status in pod.status.resource_claim_statuses
    }
    store = store.put(_released_claims(snapshot, leaving))
    store = store.drop(obj for obj in _belongings(store, leaving.values()) if obj.key not in kept)
    return store.drop(pod.source for name, pod in leaving.items() if name not in returning).put(successors)


def after_evicting(snapshot: Snapshot, pods: Iterable[Pod]) -> Snapshot:
    """Returns the snapshot in which the pods are evicted, and their successors wait."""
    return resolve(evict(snapshot, pods), snapshot)


def _successor(snapshot: Snapshot, pod: Pod) -> api.Pod:
    """Returns a pod with this one's spec, which webhooks may have added to, and what edits added to its template."""
    source, current = pod.source, template_of(snapshot, pod)
    spec = replace(source.spec, node_name="")
    if current:
        template = current.spec
        spec = unbound(
            replace(
                spec,
                node_name=template.node_name,
                tolerations=tuple(dict.fromkeys(spec.tolerations + template.tolerations)),
                resource_claims=_current_claims(spec.resource_claims, template.resource_claims),
            )
        )
    if pod.is_daemon and pod.node:
        spec = pinned(spec, pod.node)
    # Where a claim's template is not in the input, the old claim is all that says what the pod needs.
    templates = snapshot.store.of(api.ResourceClaimTemplate)
    unknown = {
        entry.name
        for entry in spec.resource_claims
        if f"{source.metadata.namespace}/{entry.resource_claim_template_name}" not in templates
    }
    statuses = tuple(each for each in source.status.resource_claim_statuses if each.name in unknown)
    status = api.PodStatus(phase="Pending", resource_claim_statuses=statuses)
    new = as_successor(replace(source, spec=spec, status=status))
    # A later command can name the real successor only if that keeps the name.
    return new if controller_kind(pod).stable_names else _marked(new)


def _current_claims(
    own: Sequence[api.PodClaim], template: Sequence[api.PodClaim]
) -> tuple[api.PodClaim, ...]:
    by_name = {entry.name: entry for entry in template}
    return tuple(by_name.get(entry.name, entry) for entry in own)


def _released_claims(snapshot: Snapshot, leaving: dict[str, Pod]) -> Iterator[api.ResourceClaim]:
    given = snapshot.store.of(api.ResourceClaim)
    keys = {key for pod in leaving.values() if pod.node for key in pod.claims if key in given}
    keys.update(key for key, claim in given.items() if leaving and released(claim, leaving) is not claim)
    if not keys:
        return
    staying = (
        pod for pod in snapshot.pods.values() if pod.claims and pod.holds_room and pod.name not in leaving
    )
    in_use = {key for pod in staying for key in pod.claims}
    for key in sorted(keys):
        claim = snapshot.claims[key]
        status = released(claim, leaving).status
        if key in in_use:
            status = replace(status, allocation=claim.status.allocation)
        elif not status.reserved_for:
            status = api.ResourceClaimStatus()
        yield replace(claim, status=status)


def own_claims(pod: Pod) -> list[str]:
    """Returns the claims that were made for the pod, as opposed to those that it names or its group shares."""
    entries = pod.source.spec.resource_claims
    named = {f"{pod.profile.namespace}/{entry.resource_claim_name}" for entry in entries}
    return [key for key in pod.claims if key not in named and key not in pod.group_claims]


def _belongings(store: Store, pods: Iterable[Pod]) -> Iterator[api.Object]:
    """Yields the claims that were made for these pods alone, and go with them."""
    claims, volumes = store.of(api.ResourceClaim), store.of(api.PersistentVolumeClaim)
    for pod in paced(pods):
        yield from (claims[key] for key in own_claims(pod) if key in claims)
        ephemeral = (f"{pod.name}-{volume.name}" for volume in pod.source.spec.volumes if volume.ephemeral)
        yield from (volumes[key] for key in ephemeral if key in volumes)


def stored(snapshot: Snapshot, pod: Pod) -> api.Pod:
    """Returns the object to edit for a pod. A planned replica gets one, which then counts towards its workload."""
    return _marked(pod.source) if pod.planned else snapshot.store.of(api.Pod)[pod.name]


def _marked(pod: api.Pod) -> api.Pod:
    annotations = pod.metadata.annotations | {PLANNED_MARK: "true"}
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))
