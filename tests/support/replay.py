"""Carrying out a plan on the real kube-scheduler: its pods in its order, on its nodes, with its devices."""

import json
from collections import defaultdict

from tests.support import build
from tests.support.random_clusters import pending_pods
from tests.support.real_scheduler import bench, by_name, claims_of, full_name, prepared, refusal

DOMAIN = "replay.example.com"
IMPLICIT = "deviceclass.resource.kubernetes.io/"


def replay(plane, objects, placements, devices):
    """What the scheduler did otherwise, in words. Empty if it followed the plan.

    `placements` has rows with pod, node and order, and `devices` rows with pod, claim, request, driver, pool
    and device. An extender forces nodes only, so each claim is narrowed to its planned devices.
    """
    objects = prepared(objects)
    pods, claims = pending_pods(objects), by_name(objects, "ResourceClaim")
    planned, extended = defaultdict(set), defaultdict(lambda: defaultdict(set))
    for row in devices:
        if row["claim"] in claims:
            planned[row["claim"]].add((row["request"], _device_id(row)))
        else:
            extended[row["pod"]][row["request"]].add(_device_id(row))
    _mark_devices(objects)
    for name, claim in claims.items():
        if name in planned and "status" not in claim:
            _narrow(claim, planned[name])
    for number, (pod, resources) in enumerate(extended.items()):
        objects += _narrow_extended(objects, pods[pod], resources, f"pod{number}")

    # A pod that is not nominated plays no part before its turn, so it is created only then.
    nominees = {name: pod for name, pod in pods.items() if pod.get("status", {}).get("nominatedNodeName")}
    later = [pod for name, pod in pods.items() if name not in nominees]
    with bench(plane, [o for o in objects if o not in later]) as scheduler:
        for pod in nominees.values():
            scheduler.settle(pod)
        for step in sorted(placements, key=lambda row: row["order"]):
            _lapse_nominations(scheduler, nominees)
            pod = pods[step["pod"]]
            if step["pod"] in nominees:
                pod = _renewed(scheduler, nominees.pop(step["pod"]))
            now = scheduler.offer(pod, step["node"])
            if now["spec"].get("nodeName") != step["node"]:
                return [
                    f"{step['pod']} was refused on {step['node']} at turn {step['order']}: {refusal(now)}"
                ]
            if faults := _other_devices(scheduler, now, claims, planned, extended[step["pod"]]):
                return faults
    return []


def _lapse_nominations(scheduler, nominees):
    """Give each nominated pod a turn. One that fits nowhere loses its nomination, which may free another."""
    for name in list(nominees):
        pod = nominees[name] = _renewed(scheduler, nominees[name])
        scheduler.offer(pod, None)
        if scheduler.feasible_nodes(pod):
            scheduler.plane.patch(pod, {"status": pod["status"]}, "/status")
        else:
            scheduler.plane.delete(nominees.pop(name))


def _renewed(scheduler, pod):
    """Delete it, and give a copy with a new name: an attempt on the old pod may still be under way."""
    scheduler.plane.delete(pod)
    return pod | {"metadata": pod["metadata"] | {"name": pod["metadata"]["name"] + "-again"}}


def _other_devices(scheduler, pod, claims, planned, extended):
    faults = []
    for claim in claims_of(pod, claims):
        given = {(result["request"], _device_id(result)) for result in scheduler.allocated(claim)}
        if "status" not in claim and given != planned[full_name(claim)]:
            faults.append(f"{full_name(claim)} got {sorted(given)}, not {sorted(planned[full_name(claim)])}")
    given = set()
    if made := pod["status"].get("extendedResourceClaimStatus"):
        claim = build.claim(made["resourceClaimName"], namespace=pod["metadata"]["namespace"])
        given = {_device_id(result) for result in scheduler.allocated(claim)}
    if given != (wanted := set().union(*extended.values())):
        faults.append(f"{full_name(pod)} got {sorted(given)} as extended resources, not {sorted(wanted)}")
    return faults


def _device_id(row):
    return f"{row['driver']}/{row['pool']}/{row['device']}"


def _mark_devices(objects):
    for piece in by_name(objects, "ResourceSlice").values():
        for device in piece["spec"].get("devices", []):
            marks = {"pool": piece["spec"]["pool"]["name"], "name": device["name"]}
            device.setdefault("attributes", {}).update(
                {f"{DOMAIN}/{k}": {"string": v} for k, v in marks.items()}
            )


def _only(devices):
    marks = f'device.attributes["{DOMAIN}"]'
    tests = [
        f"device.driver == {json.dumps(driver)} && {marks}.pool == {json.dumps('/'.join(pool))}"
        f" && {marks}.name == {json.dumps(name)}"
        for driver, *pool, name in (device.split("/") for device in sorted(devices))
    ]
    return build.selectors(" || ".join(tests) or "false")


def _narrow(claim, plan):
    for request in claim["spec"]["devices"]["requests"]:
        needs = {
            f"{request['name']}/{option['name']}": option for option in request.get("firstAvailable", [])
        }
        for name, need in (needs or {request["name"]: request["exactly"]}).items():
            devices = [device for chosen, device in plan if chosen == name]
            # Narrowing `All` would change what it asks for.
            if not devices or need.get("allocationMode") != "All":
                need["selectors"] = [*need.get("selectors", []), *_only(devices)]


def _narrow_extended(objects, pod, resources, prefix):
    """The scheduler writes this claim itself, so the pod gets a resource and a narrowed class of its own."""
    classes = []
    for number, (resource, devices) in enumerate(resources.items()):
        (backing,) = (
            o["spec"]
            for o in by_name(objects, "DeviceClass").values()
            if resource in (o["spec"].get("extendedResourceName"), IMPLICIT + o["metadata"]["name"])
        )
        name = f"{prefix}-{number}"
        spec = {
            "selectors": [*backing["selectors"], *_only(devices)],
            "extendedResourceName": f"{DOMAIN}/{name}",
        }
        classes.append(build.manifest("DeviceClass", name, build.DRA, spec=spec))
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            for amounts in container.get("resources", {}).values():
                if resource in amounts:
                    amounts[spec["extendedResourceName"]] = amounts.pop(resource)
    return classes
