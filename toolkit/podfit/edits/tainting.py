"""Adding and lifting node taints and cordons, and lifting a taint of any origin."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from podfit.edits import backups, kubectl
from podfit.edits.arguments import ChosenNodes, nodes_in_words, one_or_list, texts
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.scripts import runnable
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Snapshot
from podfit.model.spelling import parse_taint, parse_taint_pattern
from podfit.model.store import Store
from podfit.model.taints import NODE_EFFECTS, Taint, cordon_of, is_cordon, taint_from
from podfit.model.words import are, listed
from podfit.workloads.lookup import NodeChoice

STAYS_RUNNING = "Running pods stay where they are here; `evictions` shows whom NoExecute would evict."
DRIVER_OWNS = "A taint inside a slice belongs to the driver, which will put it back unless its cause is gone."


def with_taints(store: Store, nodes: Iterable[str], taints: Sequence[api.Taint]) -> Store:
    """Returns the objects with the nodes tainted. Each taint replaces one with the same key and effect."""
    new = {(each.key, each.effect): each for each in taints}

    def tainted(node: api.Node) -> api.Node:
        entries = {(each.key, each.effect): each for each in node.spec.taints} | new
        return replace(node, spec=replace(node.spec, given_taints=tuple(entries.values())))

    return store.put(tainted(store.of(api.Node)[name]) for name in nodes)


def cordoned(store: Store, nodes: Iterable[str]) -> Store:
    sources = (store.of(api.Node)[name] for name in nodes)
    return store.put(replace(node, spec=replace(node.spec, unschedulable=True)) for node in sources)


def lift(store: Store, taints: Iterable[Taint]) -> Store:
    """Returns the objects without these taints, whatever their origins."""
    on_nodes: dict[str, set[Taint]] = defaultdict(set)
    on_devices, rules = set(), []
    for each in taints:
        if each.origin == "rule":
            rules.append(store.of(api.DeviceTaintRule)[each.target])
        elif each.origin == "device":
            on_devices.add(each)
        else:
            on_nodes[each.target].add(each)
    nodes = [_node_without(store.of(api.Node)[name], lifted) for name, lifted in on_nodes.items()]
    slices = [_slice_without(piece, on_devices) for piece in _slices_with(store, on_devices)]
    return store.drop(rules).put([*nodes, *slices])


def _node_without(node: api.Node, lifted: set[Taint]) -> api.Node:
    opened = any(each.origin == "cordon" for each in lifted)
    kept = tuple(
        entry
        for entry in node.spec.taints
        if not (opened if is_cordon(entry) else taint_from("node", node.key, entry) in lifted)
    )
    return replace(node, spec=api.NodeSpec(kept, None if opened else node.spec.unschedulable))


def _entries(piece: api.ResourceSlice, device: api.Device) -> list[Taint]:
    target = f"{piece.spec.driver}/{piece.spec.pool.name}/{device.name}"
    return [taint_from("device", target, entry) for entry in device.taints]


def _slices_with(store: Store, taints: set[Taint]) -> Iterator[api.ResourceSlice]:
    pools = {each.target.rpartition("/")[0] for each in taints}
    for piece in store.of(api.ResourceSlice).values() if pools else ():
        if f"{piece.spec.driver}/{piece.spec.pool.name}" in pools and any(
            taints.intersection(_entries(piece, device)) for device in piece.spec.devices
        ):
            yield piece


def _slice_without(piece: api.ResourceSlice, lifted: set[Taint]) -> api.ResourceSlice:
    def cleaned(device: api.Device) -> api.Device:
        pairs = zip(device.taints, _entries(piece, device), strict=True)
        return replace(device, taints=tuple(entry for entry, each in pairs if each not in lifted))

    return replace(piece, spec=replace(piece.spec, devices=tuple(map(cleaned, piece.spec.devices))))


def lift_commands(store: Store, taints: Sequence[Taint]) -> tuple[str, ...]:
    """Returns the commands that lift these taints, ready for users to run."""
    removals: dict[str, list[str]] = defaultdict(list)
    closed, rules = [], []
    for each in taints:
        if each.origin == "node":
            removals[f"{each.spelling}-"].append(each.target)
        elif each.origin == "rule":
            rules.append(backups.save_and_delete(store.of(api.DeviceTaintRule)[each.target]))
        elif each.origin == "cordon":
            spec = store.of(api.Node)[each.target].spec
            # The taint goes first: after an uncordon a controller may remove it, and the command would fail.
            if any(map(is_cordon, spec.taints)):
                removals[f"{each.spelling}-"].append(each.target)
            if spec.unschedulable:
                closed.append(each.target)
    on_devices = {each for each in taints if each.origin == "device"}
    commands = (
        *(kubectl.command("taint", "nodes", *nodes, removal) for removal, nodes in removals.items()),
        *([kubectl.command("uncordon", *closed)] if closed else []),
        *rules,
        *(_slice_patch(piece, on_devices) for piece in _slices_with(store, on_devices)),
    )
    return tuple(runnable(store, commands))


def _slice_patch(piece: api.ResourceSlice, lifted: set[Taint]) -> str:
    inside = "/basic" if piece.api_version.endswith("/v1beta1") else ""
    operations: kubectl.JsonPatch = []
    for index, device in enumerate(piece.spec.devices):
        for place, each in reversed(list(enumerate(_entries(piece, device)))):
            if each in lifted:
                entry = f"/spec/devices/{index}{inside}/taints/{place}"
                operations += [
                    kubectl.expect(f"/spec/devices/{index}/name", device.name),
                    kubectl.expect(f"{entry}/key", each.key),
                    kubectl.expect(f"{entry}/effect", each.effect),
                    {"op": "remove", "path": entry},
                ]
    return kubectl.patch(piece, operations)


def lift_one(store: Store, lifted: Taint) -> Edit:
    target, spelling = lifted.target, lifted.spelling
    # A device may have the same key and effect with several values.
    exact = f"{lifted.key}={lifted.value}:{lifted.effect}"
    sentence, call = {
        "node": (f"Lift {spelling} from {target}.", Call("untaint", (target, spelling))),
        "cordon": (f"Uncordon {target}.", Call("uncordon", (target,))),
        "rule": (
            f"Delete the DeviceTaintRule {target} ({spelling}).",
            Call("untaint_devices", (), {"rule": target}),
        ),
        "device": (
            f"Lift {spelling} from the device {target}.",
            Call("untaint_devices", (target, exact), {"keep_rules": True}),
        ),
    }[lifted.origin]
    notes = (DRIVER_OWNS,) if lifted.origin == "device" else ()
    supposed = {
        "cordon": f"{target} is uncordoned",
        "rule": f"the DeviceTaintRule {target} is deleted",
    }.get(lifted.origin, f"{spelling} is lifted from {target}")
    commands = lift_commands(store, [lifted])
    change = Change(sentence=sentence, call=call, commands=commands, notes=notes, _supposed=supposed)
    return lift(store, [lifted]), change


def taint(snapshot: Snapshot, nodes: NodeChoice, taints: str | Iterable[str]) -> Edit:
    chosen, given = ChosenNodes(snapshot, nodes), texts(taints, "taint")
    if removal := next((text for text in given if text.endswith("-")), None):
        raise InputError(f"To remove a taint, call untaint(nodes, {removal[:-1]!r}).")
    entries = [parse_taint(text, NODE_EFFECTS) for text in given]
    spellings = list({(e.key, e.effect): taint_from("node", "", e).spelling for e in entries}.values())
    slots = {(each.key, each.effect) for each in entries}
    replaces = any((each.key, each.effect) in slots for node in chosen.nodes for each in node.taints)
    flags = ["--overwrite"] if replaces else []
    change = Change(
        sentence=f"Taint {nodes_in_words(chosen.names)} with {listed(spellings)}.",
        call=Call("taint", (chosen.argument, one_or_list(given))),
        commands=(kubectl.command("taint", "nodes", *chosen.names, *spellings, flags=flags),),
        notes=(STAYS_RUNNING,) if any(each.effect == "NoExecute" for each in entries) else (),
        _supposed=chosen.are(f"tainted with {listed(spellings)}"),
        _taints=tuple(taint_from("node", name, each) for name in chosen.names for each in entries),
    )
    return with_taints(snapshot.store, chosen.names, entries), change


def matching(present: Sequence[Taint], given: Iterable[str], where: str) -> list[Taint]:
    """Returns the taints that match any `key[=value][:effect]` given. Each pattern must match at least one."""
    found: list[Taint] = []
    for text in given:
        pattern = parse_taint_pattern(text.strip().removesuffix("-"))
        hits = [each for each in present if pattern.matches(each.key, each.value, each.effect)]
        if not hits:
            hint = suggestion(text, (each.spelling for each in present))
            raise InputError(f"There is no taint {text!r} on {where}.{hint}")
        found += hits
    return list(dict.fromkeys(found))


def untaint(snapshot: Snapshot, nodes: NodeChoice, taints: str | Iterable[str]) -> Edit:
    chosen, given = ChosenNodes(snapshot, nodes), texts(taints, "taint")
    lifted = matching(
        [each for node in chosen.nodes for each in node.taints], given, nodes_in_words(chosen.names)
    )
    names = list(dict.fromkeys(each.target for each in lifted))
    spellings = dict.fromkeys(each.spelling for each in lifted)
    change = Change(
        sentence=f"Lift {listed(spellings)} from {nodes_in_words(names)}.",
        call=Call("untaint", (chosen.argument, one_or_list(given))),
        commands=lift_commands(snapshot.store, lifted),
        _supposed=are(listed(spellings), len(spellings), f"lifted from {nodes_in_words(names)}"),
    )
    return lift(snapshot.store, lifted), change


def cordon(snapshot: Snapshot, nodes: NodeChoice) -> Edit:
    chosen = ChosenNodes(snapshot, nodes)
    change = Change(
        sentence=f"Cordon {nodes_in_words(chosen.names)}.",
        call=Call("cordon", (chosen.argument,)),
        commands=(kubectl.command("cordon", *chosen.names),),
        _supposed=chosen.are("cordoned"),
        _taints=tuple(map(cordon_of, chosen.names)),
    )
    return cordoned(snapshot.store, chosen.names), change


def uncordon(snapshot: Snapshot, nodes: NodeChoice) -> Edit:
    chosen = ChosenNodes(snapshot, nodes)
    lifted = [each for node in chosen.nodes for each in node.taints if each.origin == "cordon"]
    change = Change(
        sentence=f"Uncordon {nodes_in_words(chosen.names)}.",
        call=Call("uncordon", (chosen.argument,)),
        commands=lift_commands(snapshot.store, lifted),
        notes=() if lifted else ("There was no cordon, so nothing changes.",),
        _supposed=chosen.are("uncordoned"),
    )
    return lift(snapshot.store, lifted), change
