"""Tainting devices with DeviceTaintRules, and lifting their taints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from podfit.devices.inventory import Device, inventory
from podfit.edits import kubectl
from podfit.edits.arguments import one_or_list, texts
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.refusals import check_device_taint, serves_taint_rules
from podfit.edits.tainting import DRIVER_OWNS, STAYS_RUNNING, lift, lift_commands, matching
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.naming import unused
from podfit.model.snapshot import Snapshot
from podfit.model.spelling import looks_like_selector, parse_taint
from podfit.model.taints import DEVICE_EFFECTS, Taint, taint_from
from podfit.model.words import are, counted, listed
from podfit.workloads.caveats.releases import minor_release
from podfit.workloads.lookup import NodeChoice, select_nodes

_EVERYTHING = api.TaintSelector()


def taint_devices(
    snapshot: Snapshot,
    devices: NodeChoice | None,
    taint: str | None,
    narrow: api.TaintSelector,
    name: str | None,
) -> Edit:
    if taint is None and isinstance(devices, str) and ":" in devices:
        devices, taint = None, devices
    if taint is None or (devices is None and narrow == _EVERYTHING):
        raise InputError(
            "Say which devices and which taint, as in taint_devices('gpu-node-1', 'repair:NoSchedule', "
            "device='gpu-0'), or give driver=, pool= or device=."
        )
    entry, devices = parse_taint(taint, DEVICE_EFFECTS), _as_data(devices)
    check_device_taint(snapshot, entry)
    chosen = _chosen(snapshot, devices, narrow)
    selectors = [narrow] if devices is None else list(_covering(snapshot, chosen))
    rules = rules_for(snapshot, entry, selectors, name)
    manifests = tuple(map(kubectl.plain, rules))
    change = Change(
        sentence=_tainting_in_words(chosen, entry),
        call=_call("taint_devices", devices, taint, {**_options(narrow), "name": name}),
        commands=(kubectl.apply_inline(manifests),),
        manifests=manifests,
        notes=(STAYS_RUNNING,) if entry.effect == "NoExecute" else (),
        _supposed=_are_tainted(chosen, entry),
    )
    return snapshot.store.put(rules), change


def supposed_taint(snapshot: Snapshot, ids: Sequence[str], rules: Sequence[api.DeviceTaintRule]) -> Change:
    """Returns the record of rules that stand for a failure. It has no command where they cannot be created."""
    entry, manifests = rules[0].spec.taint, tuple(map(kubectl.plain, rules))
    chosen = _chosen(snapshot, ids, _EVERYTHING)
    return Change(
        sentence=_tainting_in_words(chosen, entry),
        call=_call("taint_devices", one_or_list(ids), taint_from("rule", "", entry).spelling, {}),
        commands=(kubectl.apply_inline(manifests),) if serves_taint_rules(snapshot.store) else (),
        manifests=manifests,
        _supposed=_are_tainted(chosen, entry),
    )


def _are_tainted(devices: Sequence[Device], entry: api.Taint) -> str:
    return are(
        _in_words(devices), len(devices) or 1, f"tainted with {taint_from('rule', '', entry).spelling}"
    )


def _tainting_in_words(devices: Sequence[Device], entry: api.Taint) -> str:
    return f"Taint {_in_words(devices)} with {taint_from('rule', '', entry).spelling}."


def untaint_devices(
    snapshot: Snapshot,
    devices: NodeChoice | None,
    taint: str | Iterable[str] | None,
    narrow: api.TaintSelector,
    rule: str | Iterable[str] | None,
    keep_rules: bool,
) -> Edit:
    store, known = snapshot.store, snapshot.store.of(api.DeviceTaintRule)
    everywhere = [each for device in inventory(snapshot).devices for each in device.taints]
    if taint is None and rule is None and isinstance(devices, str) and devices not in snapshot.node_by_name:
        if devices in known:
            devices, rule = None, devices
        elif ":" in devices or any(each.key == devices for each in everywhere):
            devices, taint = None, devices
    whole = devices is None and narrow == _EVERYTHING
    if whole and taint is None and rule is None:
        raise InputError(
            "Say which devices, which taint or which rule=, as in untaint_devices(rule='repair')."
        )
    devices = _as_data(devices)
    chosen = inventory(snapshot).devices if whole else _chosen(snapshot, devices, narrow)
    where = "any device" if whole else _in_words(chosen)
    lifted = list(dict.fromkeys(each for device in chosen for each in device.taints))
    if rule is not None:
        rule = one_or_list(texts(rule, "rule"))
        lifted = [each for each in _rules_named(known, texts(rule, "rule")) if whole or each in lifted]
    lifted = [each for each in lifted if not (keep_rules and each.origin == "rule")]
    if taint is not None:
        taint = one_or_list(texts(taint, "taint"))
        lifted = matching(lifted, texts(taint, "taint"), where)
    if not lifted:
        raise InputError(f"There is no such taint on {where}.")
    narrower = _remainders(snapshot, lifted, chosen)
    manifests = tuple(map(kubectl.plain, narrower))
    options = {**_options(narrow), "rule": rule, "keep_rules": bool(keep_rules) or None}
    gone, spellings = set(lifted), dict.fromkeys(each.spelling for each in lifted)
    freed = _in_words([device for device in chosen if not gone.isdisjoint(device.taints)])
    change = Change(
        sentence=f"Lift {listed(spellings)} from {freed}.",
        call=_call("untaint_devices", devices, taint, options),
        commands=(*([kubectl.apply_inline(manifests)] if manifests else []), *lift_commands(store, lifted)),
        manifests=manifests,
        notes=tuple(_lifting_notes(lifted, narrower)),
        _supposed=are(listed(spellings), len(spellings), f"lifted from {freed}"),
    )
    return lift(store, lifted).put(narrower), change


def _rules_named(known: Mapping[str, api.DeviceTaintRule], names: Iterable[str]) -> Iterator[Taint]:
    for name in names:
        if name not in known:
            raise InputError(f"There is no DeviceTaintRule {name!r}.{suggestion(name, known)}")
        yield taint_from("rule", name, known[name].spec.taint)


def _remainders(
    snapshot: Snapshot, lifted: Iterable[Taint], freed: Sequence[Device]
) -> list[api.DeviceTaintRule]:
    """Returns new rules that keep the other devices of the lifted rules tainted."""
    ids = {device.id for device in freed}
    others: dict[Taint, list[Device]] = defaultdict(list)
    for device in inventory(snapshot).devices:
        for each in () if device.id in ids else device.taints:
            others[each].append(device)
    rules: list[api.DeviceTaintRule] = []
    for each in lifted:
        if each.origin == "rule" and others[each]:
            entry = snapshot.store.of(api.DeviceTaintRule)[each.target].spec.taint
            rules += rules_for(snapshot, entry, list(_covering(snapshot, others[each])), besides=rules)
    return rules


def _lifting_notes(lifted: Sequence[Taint], narrower: Sequence[api.DeviceTaintRule]) -> Iterator[str]:
    if narrower:
        yield f"The other devices keep the taint through {counted(len(narrower), 'narrower rule')}."
    if any(each.origin == "device" for each in lifted):
        yield DRIVER_OWNS


def _as_data(devices: NodeChoice | None) -> Any:
    if devices is None or isinstance(devices, Mapping):
        return devices and dict(devices)
    return one_or_list(texts(devices, "device or node"))


def _options(narrow: api.TaintSelector) -> dict[str, object]:
    return {"driver": narrow.driver, "pool": narrow.pool, "device": narrow.device}


def _call(method: str, devices: object, taint: object, options: Mapping[str, object]) -> Call:
    named = {key: value for key, value in options.items() if value is not None}
    if devices is None:
        return Call(method, (), ({} if taint is None else {"taint": taint}) | named)
    return Call(method, (devices,) if taint is None else (devices, taint), named)


def _in_words(devices: Sequence[Device]) -> str:
    if len(devices) == 1:
        return f"the device {devices[0].id}"
    pools = listed(dict.fromkeys(f"{device.driver}/{device.pool}" for device in devices), most=3)
    return f"{counted(len(devices), 'device')} of {pools}" if devices else "no device"


def _chosen(snapshot: Snapshot, devices: NodeChoice | None, narrow: api.TaintSelector) -> list[Device]:
    found = inventory(snapshot).devices
    if devices is not None:
        choices = [devices] if isinstance(devices, str | Mapping) else devices
        meant = {device for choice in choices for device in _meant(snapshot, choice)}
        found = [device for device in found if device in meant]
    for field, attribute in (("driver", "driver"), ("pool", "pool"), ("device", "name")):
        wanted, present = getattr(narrow, field), {getattr(device, attribute) for device in found}
        if wanted is not None and (not isinstance(wanted, str) or wanted not in present):
            raise InputError(f"No device there has {field}={wanted!r}.{suggestion(str(wanted), present)}")
        found = [device for device in found if wanted in (None, getattr(device, attribute))]
    return found


def _spellings(snapshot: Snapshot) -> dict[str, list[Device]]:
    index: dict[str, list[Device]] = defaultdict(list)
    for device in inventory(snapshot).devices:
        short = {f"{place}/{device.name}" for place in (device.pool, device.node_name) if place}
        for spelling in (device.id, f"{device.driver}/{device.pool}", device.driver, *short):
            index[spelling].append(device)
    return dict(index)


def _by_first_node(snapshot: Snapshot) -> dict[int, list[Device]]:
    index: dict[int, list[Device]] = defaultdict(list)
    for device in inventory(snapshot).devices:
        if device.nodes:
            index[min(device.nodes)].append(device)
    return dict(index)


def _meant(snapshot: Snapshot, choice: str | Mapping[str, str]) -> list[Device]:
    if isinstance(choice, str) and choice not in snapshot.node_by_name and not looks_like_selector(choice):
        index = snapshot.derive(_spellings)
        if choice not in index:
            hint = suggestion(choice, [*snapshot.node_by_name, *index][:5000])
            raise InputError(f"There is no device or node {choice!r}.{hint} A device is driver/pool/name.")
        if len({device.driver for device in index[choice]}) > 1:
            raise InputError(
                f"{choice!r} is ambiguous. Write {listed((d.id for d in index[choice]), joiner='or')}."
            )
        return index[choice]
    nodes = {node.index for node in select_nodes(snapshot, choice)}
    nearby = (device for node in nodes for device in snapshot.derive(_by_first_node).get(node, ()))
    if found := [device for device in nearby if device.nodes <= nodes]:
        return found
    raise InputError(f"No device belongs to {choice!r} alone.")


def _covering(snapshot: Snapshot, devices: Sequence[Device]) -> Iterator[api.TaintSelector]:
    """Yields selectors for exactly these devices: one for a whole pool, or else one for each device."""
    sizes = Counter((device.driver, device.pool) for device in inventory(snapshot).devices)
    by_pool: dict[tuple[str, str], list[str]] = defaultdict(list)
    for device in devices:
        by_pool[device.driver, device.pool].append(device.name)
    for (driver, pool), names in by_pool.items():
        if 1 < len(names) == sizes[driver, pool]:
            yield api.TaintSelector(driver, pool)
        else:
            yield from (api.TaintSelector(driver, pool, name) for name in names)


def rules_for(
    snapshot: Snapshot,
    entry: api.Taint,
    selectors: Sequence[api.TaintSelector],
    name: str | None = None,
    besides: Iterable[api.DeviceTaintRule] = (),
) -> list[api.DeviceTaintRule]:
    """Returns new rules with unused names. `name` names a single rule, and begins the names of several."""
    taken = {*snapshot.store.of(api.DeviceTaintRule), *(rule.key for rule in besides)}
    if name is not None and (not isinstance(name, str) or not name or _slug(name) != name):
        raise InputError(f"{name!r} cannot name a rule. Use lower-case letters, digits and '-'.")
    if name in taken:
        raise InputError(f"There is a DeviceTaintRule {name!r} already.")
    version, rules = _rule_version(snapshot), []
    for selector in selectors:
        parts = (name or entry.key.rpartition("/")[2], selector.pool or selector.driver, selector.device)
        stem = name if name and len(selectors) == 1 else _slug("-".join(filter(None, parts)))
        free = unused(stem, taken)
        taken.add(free)
        spec = api.DeviceTaintRuleSpec(entry, selector)
        rules.append(api.DeviceTaintRule(api_version=version, metadata=api.Metadata(free), spec=spec))
    return rules


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:240].strip("-")


def _rule_version(snapshot: Snapshot) -> str:
    """Returns the version that the server served, or that of the input's rules, or that of the nodes' release."""
    origin = snapshot.store.origin
    if served := origin and origin.api_versions.get(api.DeviceTaintRule.__name__):
        return served
    for rule in snapshot.store.of(api.DeviceTaintRule).values():
        if rule.api_version:
            return rule.api_version
    minor = minor_release(snapshot) or 0
    return f"resource.k8s.io/{'v1' if minor >= 37 else 'v1beta2' if minor == 36 else 'v1alpha3'}"
