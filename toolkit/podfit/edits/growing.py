"""Adding nodes that are like one the cluster has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import count, islice

from msgspec.structs import replace

from podfit.edits.arguments import ChosenNodes, nodes_in_words, whole_number
from podfit.edits.changes import Call, Change, Edit
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.spelling import check_key_and_value
from podfit.model.store import Store
from podfit.model.taints import LIFECYCLE_KEYS
from podfit.model.words import are, counted, listed
from podfit.workloads.family import owner_of
from podfit.workloads.lookup import NodeChoice
from podfit.workloads.templates import pinned

MOST_NODES = 20_000
_HOSTNAME = "kubernetes.io/hostname"


def add_nodes(snapshot: Snapshot, like: NodeChoice, number: int, labels: Mapping[str, str] | None) -> Edit:
    chosen, number = ChosenNodes(snapshot, like), whole_number(number, "count", MOST_NODES)
    labels = {} if labels is None else labels
    if not isinstance(labels, Mapping) or not all(
        isinstance(text, str) for pair in labels.items() for text in pair
    ):
        raise InputError(f"labels must be a dictionary of text, not {labels!r}.")
    for key, value in labels.items():
        check_key_and_value(key, value, f"{key}={value}")
    model = chosen.nodes[0]
    used = {*snapshot.node_by_name, *(pod.node for pod in snapshot.pods.values())}
    names = list(islice((name for n in count(1) if (name := f"{model.name}-new-{n}") not in used), number))
    options = {"like": chosen.argument, "count": number} | ({"labels": dict(labels)} if labels else {})
    marks = f" with {listed(f'{key}={value}' for key, value in labels.items())}" * bool(labels)
    change = Change(
        sentence=f"Add {nodes_in_words(names) or 'no node'}, like {model.name}.",
        call=Call("add_nodes", (), options),
        notes=("kubectl cannot add machines: grow the node pool with your provider.",),
        _supposed=are(f"{counted(number, 'node')} like {model.name}", number, f"added{marks}"),
    )
    return with_copies(snapshot, model, names, labels), change


def with_copies(snapshot: Snapshot, model: Node, names: Sequence[str], labels: Mapping[str, str]) -> Store:
    """Returns the objects with a new node of each name, which has its slices, volume limits and per-node pods."""
    nodes = [copied_node(model, name, labels) for name in names]
    return snapshot.store.put([*nodes, *fittings(snapshot, model, names)])


def fittings(snapshot: Snapshot, model: Node, names: Sequence[str]) -> list[api.Object]:
    """Returns copies of the model's slices, volume limits and per-node pods, for a new node of each name."""
    pools = _own_pools(snapshot, model)
    drivers = snapshot.store.of(api.CSINode).get(model.name)
    pods = fixtures(snapshot, model).values()
    objects: list[api.Object] = []
    for name in names:
        for index, pieces in enumerate(pools):
            objects += _slices(pieces, model, name, index)
        objects += [replace(drivers, metadata=api.Metadata(name))] if drivers else []
        objects += [copied_pod(pod, name) for pod in pods]
    return objects


def fixtures(snapshot: Snapshot, node: Node) -> dict[str, Pod]:
    """Returns the node's per-node pods that nothing in the input would make again, by the stem of their names."""
    return {
        f"{pod.profile.namespace}/{_stem(pod)}": pod
        for pod in snapshot.residents[node.index]
        if pod.state == "running" and (pod.is_mirror or (pod.is_daemon and not owner_of(snapshot, pod)))
    }


def _stem(pod: Pod) -> str:
    return (
        pod.source.metadata.name.removesuffix(f"-{pod.node}")
        if pod.is_mirror
        else pod.owners[0].split("/", 2)[2]
    )


def _lasting(taints: Sequence[api.Taint]) -> tuple[api.Taint, ...]:
    return tuple(each for each in taints if not any(fnmatchcase(each.key, key) for key in LIFECYCLE_KEYS))


def copied_node(model: Node, name: str, labels: Mapping[str, str]) -> api.Node:
    # A pool's label may happen to equal the node's name, so only keys that name a machine are rewritten.
    identity = {model.name, model.labels.get(_HOSTNAME)}
    copied = {
        key: name
        if value in identity and key.lower().endswith(("hostname", "node", "nodename", "host"))
        else value
        for key, value in model.labels.items()
    }
    source = model.source
    return replace(
        source,
        metadata=api.Metadata(name, labels=copied | dict(labels)),
        spec=api.NodeSpec(_lasting(source.spec.taints)),
        status=replace(source.status, conditions=()),
    )


def _own_pools(snapshot: Snapshot, model: Node) -> list[list[api.ResourceSlice]]:
    """Returns the newest slices of each pool, cut down to the devices that are attached to this node."""
    pools: dict[tuple[str, str], list[api.ResourceSlice]] = defaultdict(list)
    for _, piece in sorted(snapshot.store.of(api.ResourceSlice).items()):
        pools[piece.spec.driver, piece.spec.pool.name].append(piece)
    found = []
    for pieces in pools.values():
        newest = max(piece.spec.pool.generation for piece in pieces)
        own = []
        for piece in pieces:
            spec = piece.spec
            whole = _attached(spec, model)
            devices = tuple(device for device in spec.devices if whole or _attached(device, model))
            if spec.pool.generation == newest and (whole or devices or spec.shared_counters):
                own.append(replace(piece, spec=replace(spec, devices=devices)))
        if any(piece.spec.devices for piece in own):
            found.append(own)
    return found


def _attached(holder: api.ResourceSliceSpec | api.Device, model: Node) -> bool:
    """Returns whether the slice or device names this node, as opposed to a zone or a rack that a copy is in anyway."""
    selector = holder.node_selector
    if selector is None:
        return holder.node_name == model.name
    stranger = copied_node(model, "", {})
    return selects_node(selector, model.name, model.labels) and not selects_node(
        selector, "", stranger.metadata.labels
    )


def _slices(
    pieces: Sequence[api.ResourceSlice], model: Node, node: str, index: int
) -> Iterator[api.ResourceSlice]:
    old = pieces[0].spec.pool.name
    pool = api.Pool(node if old == model.name else f"{node}-{old}", 1, len(pieces))
    for place, piece in enumerate(pieces):
        devices = tuple(
            replace(device, taints=_lasting(device.taints), node_name="", node_selector=None)
            for device in piece.spec.devices
        )
        spec = api.ResourceSliceSpec(
            piece.spec.driver,
            pool,
            node_name=node,
            devices=devices,
            shared_counters=piece.spec.shared_counters,
        )
        yield replace(piece, metadata=api.Metadata(f"{node}-{piece.spec.driver}-{index}-{place}"), spec=spec)


def copied_pod(pod: Pod, node: str) -> api.Pod:
    """Returns the pod for a new node. A static pod starts with its kubelet, and a DaemonSet's has to be scheduled."""
    source = pod.source
    spec = replace(source.spec, node_name=node) if pod.is_mirror else pinned(source.spec, node)
    metadata = replace(source.metadata, name=f"{_stem(pod)}-{node}", uid="", creation_timestamp=None)
    return replace(source, metadata=metadata, spec=spec, status=api.PodStatus())
