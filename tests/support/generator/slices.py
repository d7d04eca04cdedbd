"""Device classes, pools and taint rules."""

from copy import deepcopy

from tests.support import build
from tests.support.build import GPU, ZONE
from tests.support.generator.draft import STALE_NODE, name_of, nodes_where

NIC = "nic.example.com"
EXTENDED = "example.com/gpu"
ROOT = "resource.kubernetes.io/pcieRoot"
MODELS = {"H100": "80Gi", "A100": "40960Mi"}
TAINT_KEYS = ("example.com/hot", "example.com/repair")


def add_devices(draft):
    backs = {"extendedResourceName": EXTENDED} if draft.has("extended-resources") else {}
    draft.others += [build.device_class("gpu", GPU, **backs), build.device_class("nic", NIC)]
    local = {}
    for node in draft.nodes:
        name = name_of(node)
        local[name] = local[draft.twins[name]] if name in draft.twins else _local_devices(draft)
        for driver, (devices, spec) in deepcopy(local[name]).items():
            _publish(draft, name, driver, devices, spec)
        if draft.has("extended-resources", 0.25) and GPU not in local[name]:
            for room in node["status"].values():
                room[EXTENDED] = "2"
    if draft.has("stale-pools", 0.3):
        draft.others.append(build.resource_slice(STALE_NODE, _gpus(draft, 2)))
    if draft.has("spanning-pools") and not draft.avoids_capacity_fault:
        _add_spanning_pool(draft)
    if draft.has("device-taints"):
        for number in range(draft.pick(0, 1, 1, 2)):
            draft.others.append(_taint_rule(draft, f"rule{number}"))


def _local_devices(draft):
    found = {}
    if draft.has("partitions", 0.75):
        found[GPU] = _partitioned(draft)
    elif draft.chance(0.65 if draft.has("extended-resources") else 0.9):
        found[GPU] = _gpus(draft, draft.pick(1, 2, 2, 3, 3, 4)), {}
    if draft.has("capacity", 0.85) or draft.has("constraints", 0.7):
        found[NIC] = [_nic(draft, f"nic-{i}") for i in range(draft.pick(1, 1, 2))], {}
    return found


def _taint(draft):
    effects = ["NoSchedule", "NoExecute"] + (["None"] if draft.newest else [])
    return f"{draft.pick(*TAINT_KEYS)}={draft.pick('1', '2')}:{draft.pick(*effects)}"


def _device(draft, name, model, attributes=None, **rest):
    attributes = dict(attributes or {})
    if draft.has("constraints", 0.9):
        attributes[ROOT] = {"string": draft.pick("pci0", "pci1")}
    taints = [_taint(draft)] if draft.has("device-taints", 0.3) else []
    return build.device(name, model, taints, attributes, **rest)


def _gpu(draft, name, model, **rest):
    firmware = {"firmware": {"version": "1.10.0" if model == "H100" else "1.2.0"}}
    return _device(draft, name, model, firmware, capacity={"memory": {"value": MODELS[model]}}, **rest)


def _gpus(draft, count):
    usual = draft.pick(*MODELS)
    return [
        _gpu(draft, f"gpu-{i}", usual if draft.chance(0.7) else draft.pick(*MODELS)) for i in range(count)
    ]


def _partitioned(draft):
    """One card, offered whole and in parts. The parts use named halves of it, or draw on one sum."""
    if draft.chance(0.5):
        total = {"left": 1, "right": 1}
        parts = [{"left": 1}, {"right": 1}, *draft.pick([], [{"left": 1}])]
    else:
        total = {"memory": 4}
        parts = [{"memory": draft.pick(1, 2, 2, 3)} for _ in range(draft.pick(2, 3))]

    def counters(amounts):
        return {name: {"value": str(amount)} for name, amount in amounts.items()}

    devices = [
        _gpu(
            draft,
            f"gpu-{i}",
            "H100" if uses is total else "A100",
            consumesCounters=[{"counterSet": "card", "counters": counters(uses)}],
        )
        for i, uses in enumerate([total, *parts])
    ]
    return devices, {"sharedCounters": [{"name": "card", "counters": counters(total)}]}


def _nic(draft, name):
    if not draft.has("capacity"):
        return _device(draft, name, "CX7")
    bandwidth = {"value": draft.pick("10G", "20G")}
    if draft.chance(0.2):
        return _device(draft, name, "CX7", capacity={"bandwidth": bandwidth})
    bandwidth |= draft.pick(
        {},
        {"requestPolicy": {"default": "5G", "validValues": ["5G", "10G"]}},
        {"requestPolicy": {"default": "4G", "validRange": {"min": "2G", "step": "2G"}}},
        {"requestPolicy": {"default": "3G", "validRange": {"min": "3G", "max": "8G"}}},
    )
    return _device(draft, name, "CX7", capacity={"bandwidth": bandwidth}, allowMultipleAllocations=True)


def _publish(draft, pool, driver, devices, spec):
    parts, generation, missing = [(devices, spec)], 1, 0
    if spec and draft.newest and draft.chance(0.5):
        parts = [(devices, {}), ([], spec)]
    elif draft.avoids_capacity_fault:
        parts = [([device], {}) for device in devices] if driver == NIC else parts
    elif not spec and len(devices) > 1 and draft.has("stale-pools", 0.4):
        parts = [(devices[:1], {}), (devices[1:], {})]
    if driver == GPU and draft.has("stale-pools", 0.5):
        generation = 2
        draft.others.append(build.resource_slice(pool, _gpus(draft, 4), name=f"{pool}-outdated"))
    if draft.newest and draft.has("stale-pools", 0.25):
        missing = 1
    for number, (listed, extra) in enumerate(parts):
        name = f"{pool}-{driver}-{number}"
        draft.others.append(
            build.resource_slice(pool, listed, driver, name, generation, len(parts) + missing, **extra)
        )


def _add_spanning_pool(draft):
    def reach():
        return draft.pick({"allNodes": True}, {"nodeSelector": nodes_where(ZONE, *draft.some("abc"))})

    devices, where = _gpus(draft, draft.pick(1, 2, 3)), reach()
    if draft.chance(0.35):
        where = {"perDeviceNodeSelection": True}
        for device in devices:
            device |= draft.pick(reach(), {"nodeName": draft.pick(*draft.node_names(stale=True))})
    draft.others.append(build.resource_slice("fabric", devices, **where))


def _taint_rule(draft, name):
    pool = {"pool": draft.pick(*draft.node_names())}
    device = {"device": draft.pick("gpu-0", "gpu-1")}
    selector = draft.pick(pool, pool | device, pool | {"driver": GPU}, device, device, {"driver": NIC})
    rule = build.taint_rule(name, _taint(draft), **({} if draft.chance(0.08) else selector))
    if draft.newest and draft.chance(0.15):
        del rule["spec"]["deviceSelector"]
    return rule
