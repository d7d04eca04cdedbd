"""How the webhooks of JobSet and LeaderWorkerSet give some pods a topology domain to themselves."""

import hashlib

from msgspec.structs import replace

from podfit.model import api
from podfit.workloads.admission import is_successor


def key_for(text: str) -> str:
    """Returns the hash by which operators label the pods that share an exclusive domain."""
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def exclusive(
    pod: api.Pod, label: str, topology_key: str, *rivals: api.Requirement, everywhere: bool = False
) -> api.Pod:
    """Returns the pod near those with its value of the label, and apart from the rivals with another value."""
    own, affinity = (pod.metadata.labels[label],), pod.spec.affinity

    def with_term(side: api.PodAffinity, *requirements: api.Requirement) -> api.PodAffinity:
        selector = api.LabelSelector(match_expressions=requirements)
        term = api.PodAffinityTerm(
            topology_key, selector, namespace_selector=api.LabelSelector() if everywhere else None
        )
        return side if term in side.required else replace(side, required=(*side.required, term))

    others = (api.Requirement(label, "Exists"), api.Requirement(label, "NotIn", own), *rivals)
    affinity = replace(
        affinity,
        pod_affinity=with_term(affinity.pod_affinity, api.Requirement(label, "In", own)),
        pod_anti_affinity=with_term(affinity.pod_anti_affinity, *others),
    )
    return replace(pod, spec=replace(pod.spec, affinity=affinity))


def unpinned(pod: api.Pod, topology_key: str) -> api.Pod:
    """Frees a successor from the domain to which its operator pinned it, since it follows its leader anywhere."""
    if not is_successor(pod):
        return pod
    selector = {key: value for key, value in pod.spec.node_selector.items() if key != topology_key}
    return replace(pod, spec=replace(pod.spec, node_selector=selector))
