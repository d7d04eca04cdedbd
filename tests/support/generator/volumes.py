"""Volume claims: bound, missing, or waiting for a provisioner or a local disk. Attach limits too."""

from tests.support import build
from tests.support.build import HOST, ZONE
from tests.support.generator.draft import name_of, namespace_of, nodes_where

DRIVER = "disk.example.com"
STORAGE = "storage.k8s.io/v1"


def add_storage(draft):
    limits = {}
    for name in draft.node_names():
        limits[name] = limits[draft.twins[name]] if name in draft.twins else draft.pick(None, 1, 1, 2)
        driver = {"name": DRIVER, "nodeID": name}
        driver |= {"allocatable": {"count": limits[name]}} if limits[name] else {}
        draft.others.append(build.manifest("CSINode", name, STORAGE, spec={"drivers": [driver]}))
    for pod in draft.running:
        if draft.chance(0.5):
            _attach(pod, _bound_claim(draft, namespace_of(pod), {}))


def mount(draft, pod):
    namespace = namespace_of(pod)
    for _ in range(draft.pick(1, 1, 1, 2)):
        existing = [
            name_of(c) for c in draft.of_kind("PersistentVolumeClaim") if namespace_of(c) == namespace
        ]
        if existing and draft.chance(0.35):
            _attach(pod, draft.pick(*existing))
        elif draft.chance(0.05):
            _attach(pod, "missing")
        elif draft.chance(0.15):
            _attach(pod, _local_claim(draft, namespace))
        elif draft.chance(0.35):
            _attach(pod, _unbound_claim(draft, namespace))
        else:
            _attach(pod, _bound_claim(draft, namespace, _whereabouts(draft)))


def _attach(pod, claim):
    volumes = pod["spec"].setdefault("volumes", [])
    volumes.append({"name": f"v{len(volumes)}", "persistentVolumeClaim": {"claimName": claim}})


def _whereabouts(draft):
    return draft.pick(
        {},
        {"affinity": nodes_where(ZONE, *draft.some("abc"))},
        {"affinity": nodes_where(HOST, *draft.some(draft.node_names(stale=True), 1, 3))},
        {"labels": {ZONE: "__".join(draft.some("abc"))}},
    )


def _claim(draft, namespace, size="1Gi", **spec):
    name = f"data{len(draft.of_kind('PersistentVolumeClaim'))}"
    mode = draft.pick("ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod")
    spec |= {"accessModes": [mode], "resources": {"requests": {"storage": size}}}
    claim = build.manifest("PersistentVolumeClaim", name, namespace=namespace, spec=spec)
    draft.others.append(claim)
    return claim


def _bound_claim(draft, namespace, where):
    claim = _claim(draft, namespace)
    name = name_of(claim)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    claim["spec"]["volumeName"] = f"pv-{name}"
    claim["status"] = {"phase": "Bound"}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": claim["spec"]["accessModes"],
        "claimRef": {"namespace": namespace, "name": name},
        "csi": {"driver": draft.pick(DRIVER, DRIVER, DRIVER, "files.example.com"), "volumeHandle": name},
    } | ({"nodeAffinity": {"required": where["affinity"]}} if "affinity" in where else {})
    draft.others.append(
        build.manifest(
            "PersistentVolume", f"pv-{name}", labels=where.get("labels"), spec=spec, status={"phase": "Bound"}
        )
    )
    return name


def _unbound_claim(draft, namespace):
    mode = "Immediate" if draft.chance(0.1) else "WaitForFirstConsumer"
    name = f"class{len(draft.of_kind('StorageClass'))}"
    storage_class = build.manifest("StorageClass", name, STORAGE, provisioner=DRIVER, volumeBindingMode=mode)
    if draft.chance(0.7):
        zones = {"key": ZONE, "values": draft.some("abc")}
        storage_class["allowedTopologies"] = [{"matchLabelExpressions": [zones]}]
    draft.others.append(storage_class)
    claim = _claim(draft, namespace, storageClassName=name)
    if claim["spec"]["accessModes"] == ["ReadWriteMany"]:
        # Where its second user may go would depend on the volume that the provisioner makes.
        claim["spec"]["accessModes"] = ["ReadWriteOnce"]
    if draft.chance(0.15):
        node = draft.pick(*draft.node_names(stale=True))
        claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": node}
    return name_of(claim)


def _local_claim(draft, namespace):
    """It waits for one of the disks that an administrator has made by hand."""
    by_hand = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    storage_class = build.manifest("StorageClass", "local", STORAGE, **by_hand)
    if storage_class not in draft.others:
        draft.others.append(storage_class)
        for number in range(draft.pick(1, 2, 3, 4)):
            spec = {
                "capacity": {"storage": f"{number + 1}Gi"},
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
                "storageClassName": "local",
                "local": {"path": f"/mnt/disk{number}"},
                "nodeAffinity": {"required": nodes_where(HOST, draft.pick(*draft.node_names(stale=True)))},
            }
            draft.others.append(
                build.manifest("PersistentVolume", f"disk{number}", spec=spec, status={"phase": "Available"})
            )
    return name_of(_claim(draft, namespace, draft.pick("1Gi", "1Gi", "2Gi"), storageClassName="local"))
