"""Claims: those that running pods hold, and those that pending pods ask for."""

from tests.support import build
from tests.support.build import GPU
from tests.support.generator.draft import OTHER_NAMESPACE, name_of, namespace_of, node_named
from tests.support.generator.slices import EXTENDED, MODELS, NIC, ROOT, TAINT_KEYS

SELECTORS = (
    *(f'device.attributes["{GPU}"].model == "{model}"' for model in MODELS),
    f'device.capacity["{GPU}"].memory.compareTo(quantity("40Gi")) > 0',
    f'device.attributes["{GPU}"].firmware.isLessThan(semver("1.9.0"))',
    f'cel.bind(gpu, device.attributes["{GPU}"], has(gpu.model) && gpu.model.endsWith("100"))',
)


def add_allocations(draft):
    """Give some running pods a device, at most one from each pool, so that no pool is overdrawn."""
    used = set()
    for pod in draft.running:
        node = pod["spec"]["nodeName"]
        slices = [
            s["spec"]
            for s in draft.of_kind("ResourceSlice")
            if (s["spec"].get("nodeName") == node or s["spec"].get("allNodes"))
            and s["spec"]["devices"]
            and not name_of(s).endswith("outdated")
            and (s["spec"]["driver"], s["spec"]["pool"]["name"]) not in used
        ]
        if slices and pod["status"]["phase"] == "Running" and draft.chance(0.6):
            spec = draft.pick(*slices)
            used.add((spec["driver"], spec["pool"]["name"]))
            _hold(draft, pod, spec, draft.pick(*spec["devices"]))


def _hold(draft, pod, spec, device):
    name, namespace = name_of(pod), namespace_of(pod)
    asked = {"device_class": "gpu" if spec["driver"] == GPU else "nic"}
    result = {
        "request": "held",
        "driver": spec["driver"],
        "pool": spec["pool"]["name"],
        "device": device["name"],
    }
    if device.get("allowMultipleAllocations"):
        amount = device["capacity"]["bandwidth"].get("requestPolicy", {}).get("default", "5G")
        asked["capacity"] = {"requests": {"bandwidth": amount}}
        result["consumedCapacity"] = {"bandwidth": amount}
        result["shareID"] = f"00000000-0000-4000-8000-{len(draft.others):012}"
    elif namespace == OTHER_NAMESPACE and draft.has("admin-access", 0.5):
        asked["adminAccess"] = result["adminAccess"] = True
    if draft.has("device-taints"):
        # Without this the device's taints would evict the pod.
        asked["tolerations"] = [{"operator": "Exists"}]
    claim = build.claim(name, build.exactly("held", **asked), namespace=namespace)
    where = {"nodeSelector": node_named(spec["nodeName"])} if "nodeName" in spec else {}
    claim["status"] = {
        "allocation": {"devices": {"results": [result]}, **where},
        "reservedFor": [{"resource": "pods", "name": name, "uid": f"uid-{name}"}],
    }
    draft.others.append(claim)
    pod["spec"]["resourceClaims"] = [{"name": "held", "resourceClaimName": name}]


def ask_for_devices(draft, pod):
    spec, namespace = pod["spec"], namespace_of(pod)
    if draft.has("extended-resources", 0.55):
        resource = (
            "deviceclass.resource.kubernetes.io/gpu" if draft.newest and draft.chance(0.2) else EXTENDED
        )
        spec["containers"][0]["resources"]["limits"][resource] = draft.pick("1", "1", "2")
        if draft.chance(0.8):
            return
    wanted = {}
    for number in range(draft.pick(1, 1, 1, 1, 1, 2)):
        name = f"{name_of(pod)}-{number}"
        existing = [name_of(c) for c in draft.of_kind("ResourceClaim") if namespace_of(c) == namespace]
        if existing and draft.has("shared-claims", 0.45):
            name = draft.pick(*existing)
            wanted[name] = "resourceClaimName"
            continue
        shared = draft.has("shared-claims", 0.7)
        requests, constraints = _requests(draft, namespace)
        make = build.claim if shared else build.claim_template
        draft.others.append(make(name, *requests, constraints=constraints, namespace=namespace))
        wanted[name] = "resourceClaimName" if shared else "resourceClaimTemplateName"
    spec["resourceClaims"] = [
        {"name": f"c{i}", field: name} for i, (name, field) in enumerate(wanted.items())
    ]


def _requests(draft, namespace):
    constrained = draft.has("constraints", 0.7)
    requests = [_request(draft, "gpu", "gpu", namespace, constrained)]
    if draft.has("capacity", 0.7) or (constrained and draft.chance(0.4)):
        nic = _request(draft, "nic", "nic", namespace, constrained)
        requests = [nic] if draft.has("capacity", 0.5) else [*requests, nic]
    again = requests[-1]["name"]
    if draft.chance(0.35 if constrained else 0.12):
        requests.append(_request(draft, "more", again, namespace, constrained))
    return requests, [_constraint(draft, requests) for _ in range(draft.pick(1, 1, 2) if constrained else 0)]


def _request(draft, name, device_class, namespace, constrained):
    # `All` over devices that break a constraint is an error upstream, not a verdict.
    may_take_all = not constrained
    if draft.has("alternatives", 0.65):
        choices = [
            _need(draft, device_class, may_take_all and (rank == 0 or draft.newest), picky=0.8 - 0.25 * rank)
            for rank in range(draft.pick(2, 2, 3))
        ]
        return {"name": name, "firstAvailable": [{"name": f"choice{i}", **c} for i, c in enumerate(choices)]}
    need = _need(draft, device_class, may_take_all, picky=0.4)
    if namespace == OTHER_NAMESPACE and draft.has("admin-access", 0.6):
        need["adminAccess"] = True
    return {"name": name, "exactly": need}


def _need(draft, device_class, may_take_all, picky):
    counts = (1, 1, 1, 2, 2, 3) if device_class == "gpu" else (1, 1, 1, 1, 2)
    count = "All" if may_take_all and draft.has("all", 0.4) else draft.pick(*counts)
    if device_class == "nic" and draft.avoids_capacity_fault:
        count = 1
    need = build.need(count, device_class=device_class)
    if device_class == "gpu" and draft.chance(picky):
        need["selectors"] = build.selectors(draft.pick(*SELECTORS))
    if device_class == "nic" and draft.has("capacity", 0.8):
        need["capacity"] = {"requests": {"bandwidth": draft.pick("1G", "5G", "7G", "10G", "12G")}}
    if draft.has("device-taints", 0.45):
        need["tolerations"] = [draft.toleration(TAINT_KEYS)]
    return need


def _constraint(draft, requests):
    # 1.34 takes any two values for distinct.
    kind = "distinctAttribute" if draft.newest and draft.chance(0.4) else "matchAttribute"
    attribute = draft.pick(ROOT, ROOT, ROOT, f"{NIC if requests[0]['name'] == 'nic' else GPU}/model")
    scopes = [request["name"] for request in requests]
    scopes += [f"{r['name']}/{choice['name']}" for r in requests for choice in r.get("firstAvailable", [])]
    return {kind: attribute} | ({"requests": draft.some(scopes, 1, 3)} if draft.chance(0.5) else {})
