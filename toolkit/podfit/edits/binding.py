"""Putting waiting pods on nodes, with the devices and the volumes that they take."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher, capacity_drawn
from podfit.edits.displace import stored
from podfit.model import api
from podfit.model.quantity import parse_quantity
from podfit.model.selectors import only_node, selects_node
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.rules.queue_quota.rule import QueueQuota, ticket_of
from podfit.rules.state import Step
from podfit.rules.volume_claims import Bindings, class_name
from podfit.workloads.claims import POD_CLAIM_NAME
from podfit.workloads.kueue.flavors import admitted

_ZONE = "topology.kubernetes.io/zone"


def bound(snapshot: Snapshot, steps: Sequence[Step]) -> Store:
    """Returns the objects with each step's pod running on its node. The steps are not tested."""
    claims: dict[str, api.ResourceClaim] = {}
    disks: dict[str, tuple[api.PersistentVolumeClaim, api.PersistentVolume]] = {}
    pods, options = [], snapshot.derive(QueueQuota).options_taken(steps)
    for pod, node, picks in steps:
        if node is None:
            continue
        backing = _backing_claim(snapshot, pod, node)
        for claim in (*map(snapshot.claims.__getitem__, pod.claims), *([backing] if backing else ())):
            claims[claim.key] = _reserved(snapshot, claims.get(claim.key, claim), pod, node, picks)
        for key in pod.volumes:
            if key not in disks and not snapshot.volume_claims[key].spec.volume_name:
                disks[key] = _with_volume(snapshot, key, node, {volume.key for _, volume in disks.values()})
        running = _running(snapshot, pod, node, backing)
        pods.append(admitted(running, ticket_of(pod), options[pod]) if pod in options else running)
    return snapshot.store.put([*pods, *claims.values(), *(obj for pair in disks.values() for obj in pair)])


def _running(snapshot: Snapshot, pod: Pod, node: Node, backing: api.ResourceClaim | None) -> api.Pod:
    source = stored(snapshot, pod)
    status = api.PodStatus(
        phase="Running",
        resource_claim_statuses=tuple(_claim_statuses(snapshot, pod)),
        extended_resource_claim_status=api.ExtendedClaimStatus(backing.metadata.name) if backing else None,
    )
    return replace(source, spec=replace(source.spec, node_name=node.name, scheduling_gates=()), status=status)


def _claim_statuses(snapshot: Snapshot, pod: Pod) -> Iterator[api.PodClaim]:
    known = {status.name: status for status in pod.source.status.resource_claim_statuses}
    for metadata in (snapshot.claims[key].metadata for key in pod.claims):
        if entry := metadata.annotations.get(POD_CLAIM_NAME):
            known.setdefault(entry, api.PodClaim(entry, metadata.name))
    yield from (known[entry.name] for entry in pod.source.spec.resource_claims if entry.name in known)


def _backing_claim(snapshot: Snapshot, pod: Pod, node: Node) -> api.ResourceClaim | None:
    """Returns the claim that the scheduler makes where devices serve the pod's extended resources."""
    matcher = snapshot.derive(DeviceMatcher)
    want = next((want for want in matcher.wants(pod, node) if want.claim not in pod.claims), None)
    if want is None:
        return None
    requests = tuple(
        api.DeviceRequest(each.name, api.ExactRequest(each.device_class, count=each.amount or 1))
        for each in want.need.alternatives
    )
    namespace, _, name = want.claim.partition("/")
    return api.ResourceClaim(
        metadata=api.Metadata(name, namespace), spec=api.ResourceClaimSpec(api.DeviceClaim(requests))
    )


def _reserved(
    snapshot: Snapshot, claim: api.ResourceClaim, pod: Pod, node: Node, picks: Sequence[Pick]
) -> api.ResourceClaim:
    own = [pick for pick in picks if pick.claim == claim.key]
    devices = api.AllocatedDevices(tuple(map(_allocated, own)))
    allocation = claim.status.allocation or api.Allocation(devices, _reach(snapshot, own, node))
    name = pod.source.metadata.name
    others = (user for user in claim.status.reserved_for if user.name != name)
    return replace(claim, status=api.ResourceClaimStatus(allocation, (*others, api.Consumer(name, "pods"))))


def _reach(snapshot: Snapshot, picks: Sequence[Pick], node: Node) -> api.NodeSelector | None:
    """Returns the nodes from which all the devices can be used."""
    devices = [pick.device for pick in picks]
    if any(device.node_name or device.source.binds_to_node for device in devices):
        return only_node(node.name)
    slices = snapshot.store.of(api.ResourceSlice)
    selectors = (each.source.node_selector or slices[each.slice_name].spec.node_selector for each in devices)
    terms = [
        term for selector in dict.fromkeys(selectors) if selector for term in selector.node_selector_terms
    ]
    expressions = tuple(each for term in terms for each in term.match_expressions)
    fields = tuple(each for term in terms for each in term.match_fields)
    return api.NodeSelector((api.NodeSelectorTerm(expressions, fields),)) if terms else None


def _allocated(pick: Pick) -> api.AllocatedDevice:
    _, choice, device = pick
    drawn: dict[str, str | int | float] = {
        stock.name: f"{amount}m" for stock, amount in capacity_drawn(choice.selection, device) or ()
    }
    return api.AllocatedDevice(
        choice.name, device.driver, device.pool, device.name, choice.admin, choice.tolerations, drawn or None
    )


def _with_volume(
    snapshot: Snapshot, key: str, node: Node, taken: set[str]
) -> tuple[api.PersistentVolumeClaim, api.PersistentVolume]:
    """Binds a claim to the smallest spare volume that suits it, or else to a new one in the node's zone."""
    claim, volumes = snapshot.volume_claims[key], snapshot.store.of(api.PersistentVolume)
    owner = api.ClaimReference(claim.metadata.namespace, claim.metadata.name)
    choices = snapshot.derive(Bindings).of(key)[0].choices or frozenset()
    spare = [volume for volume in volumes.values() if volume.spec.claim_ref == owner] or [
        volumes[name] for name in sorted(choices - taken) if _reaches(volumes[name], node)
    ]
    volume = min(spare, key=_size) if spare else _provisioned(snapshot, claim, node)
    volume = replace(volume, spec=replace(volume.spec, claim_ref=owner), status=api.Phase("Bound"))
    return replace(claim, spec=replace(claim.spec, volume_name=volume.key), status=api.Phase("Bound")), volume


def _size(volume: api.PersistentVolume) -> float:
    return float(parse_quantity(volume.spec.capacity.get("storage", 0)))


def _reaches(volume: api.PersistentVolume, node: Node) -> bool:
    required = volume.spec.node_affinity and volume.spec.node_affinity.required
    return not required or selects_node(required, node.name, node.labels)


def _provisioned(snapshot: Snapshot, claim: api.PersistentVolumeClaim, node: Node) -> api.PersistentVolume:
    name = f"pvc-{claim.metadata.namespace}.{claim.metadata.name}"
    storage_class = snapshot.store.of(api.StorageClass).get(class_name(claim))
    is_zonal = _ZONE in node.labels and "ReadWriteMany" not in claim.spec.access_modes
    zone = api.NodeSelectorTerm((api.Requirement(_ZONE, "In", (node.labels.get(_ZONE, ""),)),))
    spec = api.VolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity=claim.spec.resources.requests,
        csi=api.CSISource(storage_class.provisioner, name) if storage_class else None,
        node_affinity=api.VolumeNodeAffinity(api.NodeSelector((zone,))) if is_zonal else None,
        storage_class_name=class_name(claim),
        volume_mode=claim.spec.volume_mode,
    )
    return api.PersistentVolume(api_version="v1", metadata=api.Metadata(name), spec=spec)
