"""Everyone whom a taint could keep out: each pod that has not ended, each template and each claim."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from podfit.devices.inventory import inventory
from podfit.devices.needs import Alternative, DeviceMatcher
from podfit.model import api
from podfit.model.clock import paced
from podfit.model.naming import full_name
from podfit.model.profile import Profiles
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint, taint_from
from podfit.rules.filters import Filters
from podfit.rules.node_affinity import NodeAffinity
from podfit.rules.rule import Elsewhere
from podfit.workloads.admission import Admission
from podfit.workloads.family import owners_in
from podfit.workloads.kinds import workloads_of
from podfit.workloads.schedulers import Schedulers
from podfit.workloads.templates import labelled, pod_from


class TolerationClass(NamedTuple):
    """Pods that tolerate the same taints, select the same nodes, and read other nodes' taints alike."""

    pod: Pod
    names: list[str]
    """The names of their workloads, or their own names where they have none."""


def every_taint(snapshot: Snapshot) -> list[Taint]:
    """Lists the taints of every effect, including those of rules that select no device."""
    on_nodes = [taint for node in snapshot.nodes for taint in node.taints]
    in_slices = [t for device in inventory(snapshot).devices for t in device.taints if t.origin == "device"]
    rules = sorted(snapshot.store.of(api.DeviceTaintRule).items())
    return list(
        dict.fromkeys([*on_nodes, *in_slices, *(taint_from("rule", n, r.spec.taint) for n, r in rules)])
    )


def subjects(snapshot: Snapshot) -> list[tuple[str, Pod]]:
    """Lists a pod for each profile of each workload and for each template, with the workload's name or its own."""
    pods = {
        (pod.workload or pod.name, pod.profile): pod for pod in snapshot.pods.values() if pod.state != "ended"
    }
    return [*((name, pod) for (name, _), pod in pods.items()), *_templates(snapshot)]


def claim_specs(snapshot: Snapshot, pod: Pod) -> list[api.ResourceClaimSpec]:
    """Returns what the pod's claims ask for. A pod that was made from a template here has no claims of its own."""
    if pod.claims:
        return [snapshot.claims[key].spec for key in pod.claims if key in snapshot.claims]
    templates, found = snapshot.store.of(api.ResourceClaimTemplate), []
    for entry in pod.source.spec.resource_claims:
        if template := templates.get(f"{pod.profile.namespace}/{entry.resource_claim_template_name}"):
            found.append(template.spec.spec)
        elif claim := snapshot.claims.get(f"{pod.profile.namespace}/{entry.resource_claim_name}"):
            found.append(claim.spec)
    return found


def toleration_classes(snapshot: Snapshot) -> list[TolerationClass]:
    affinity, rules = snapshot.derive(NodeAffinity), snapshot.derive(Filters).rules
    found: dict[Hashable, TolerationClass] = {}
    for name, pod in paced(snapshot.derive(subjects)):
        readers = (rule for rule in rules if rule.concerns(pod) and Elsewhere.TAINTS in rule.depends_on(pod))
        reads = tuple((rule, rule.signature(pod)) for rule in readers)
        key = (
            pod.profile.spec.tolerations,
            pod.profile.scheduler.disabled_filters,
            affinity.signature(pod),
            reads,
        )
        found.setdefault(key, TolerationClass(pod, [])).names.append(name)
    return list(found.values())


def _templates(snapshot: Snapshot) -> Iterator[tuple[str, Pod]]:
    """Yields the pod that each workload would make. A DaemonSet's controller picks nodes before admission."""
    admission, owners, profiles = Admission(snapshot.store), snapshot.derive(owners_in), Profiles()
    for workload in workloads_of(snapshot.store):
        for pod_set in workload.pod_sets(snapshot.store):
            made = pod_from(workload, labelled(pod_set.template, pod_set.labels), workload.metadata.name)
            for source in (admission.admit(made), *[made] * workload.per_node):
                pod = Pod(source.key, "pending", profiles.of(source), source, owners=owners.above(workload))
                yield pod.owners[-1], snapshot.derive(Schedulers).configured(pod)


def requests(snapshot: Snapshot) -> dict[Alternative, list[str]]:
    """Lists every way in which a claim, a claim template or an extended resource asks for devices, and who does."""
    matcher, found = snapshot.derive(DeviceMatcher), defaultdict(list)
    users = {key: pod.workload or pod.name for pod in snapshot.pods.values() for key in pod.claims}
    specs = [(users.get(key) or full_name(claim), claim.spec) for key, claim in snapshot.claims.items()]
    templates = snapshot.store.of(api.ResourceClaimTemplate)
    specs += [(full_name(each), each.spec.spec) for each in templates.values()]
    specs += [(name, spec) for name, pod in _templates(snapshot) for spec in claim_specs(snapshot, pod)]
    needs = [(name, matcher.need(spec)) for name, spec in specs]
    if matcher.classes:
        pods = [(pod.workload or pod.name, pod) for pod in snapshot.pods.values() if pod.state != "ended"]
        backed = ((name, matcher.backed_requests(pod)) for name, pod in (*pods, *_templates(snapshot)))
        needs += [(name, matcher.backed_need(amounts)) for name, amounts in backed if amounts]
    for name, need in dict.fromkeys(needs):
        for alternative in need.alternatives:
            found[alternative._replace(name="", rank=0, amount=1)].append(name)
    return dict(found)
