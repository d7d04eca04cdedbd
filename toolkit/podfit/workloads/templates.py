"""Pod templates: finding them in an object, comparing them, and making a pod from one."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from podfit.model import api
from podfit.model.naming import reference_to
from podfit.model.quantity import in_millis
from podfit.model.requests import container_requests
from podfit.model.selectors import only_node
from podfit.model.snapshot import Pod

Described = TypeVar("Described", bound=api.Object | api.PodTemplate)

HASH_LABEL = "pod-template-hash"
REVISION_LABEL = "controller-revision-hash"
_DIGESTS = "podfit/template-digests"


def templates_in(value: object, pointer: str) -> Iterator[tuple[str, api.PodTemplate]]:
    """Yields each template in a value with its JSON pointer, given the value's own."""
    if isinstance(value, api.PodTemplate):
        yield pointer, value
    else:
        for _, at, inner in _contents(value, pointer):
            yield from templates_in(inner, at)


def with_templates_in(value: Any, pointer: str, templates: Mapping[str, api.PodTemplate]) -> Any:
    if isinstance(value, api.PodTemplate):
        return templates.get(pointer, value)
    new = {key: with_templates_in(inner, at, templates) for key, at, inner in _contents(value, pointer)}
    if isinstance(value, api.Part):
        # A part that is left alone stays the same object, by which an unset field is told from a set one.
        return replace(value, **{key: inner for key, inner in new.items() if inner != getattr(value, key)})
    return tuple(new.values()) if isinstance(value, tuple) else new if isinstance(value, dict) else value


def _contents(value: object, pointer: str) -> Iterator[tuple[Any, str, object]]:
    """Yields the key, the JSON pointer and the value of each thing that a value holds."""
    if isinstance(value, api.Part):
        for name, written in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            yield name, f"{pointer}/{written}", getattr(value, name)
    elif isinstance(value, tuple | dict):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield key, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}", inner


def same_template(one: api.PodTemplate, other: api.PodTemplate) -> bool:
    """Says whether two templates make pods that schedule alike, however their quantities are spelt."""
    return _essence(one) == _essence(other)


def same_revision(stored: api.PodTemplate, given: api.PodTemplate) -> bool | None:
    """Says whether applying `given` leaves the stored template as it is. None means that one lacks its digest."""
    if not same_template(stored, given):
        return False
    known, own = digests_of(stored), digests_of(given)
    return own[0] in known if known and own else None


def digests_of(template: api.PodTemplate) -> list[str]:
    """Returns the digest of what podfit does not keep of the template, and then those that count as the same."""
    return template.metadata.annotations.get(_DIGESTS, "").split()


def with_digests(template: api.PodTemplate, digests: Sequence[str]) -> api.PodTemplate:
    return annotated(template, {_DIGESTS: " ".join(digests)})


def _essence(template: api.PodTemplate) -> object:
    spec = template.spec
    containers = [
        (
            in_millis(container_requests(container)),
            [port for port in container.ports if port.host_port or spec.host_network],
            container.restart_policy,
        )
        for container in (*spec.init_containers, *spec.containers)
    ]
    labels = {key: value for key, value in template.metadata.labels.items() if key != HASH_LABEL}
    whole = spec.resources or api.Resources()
    amounts = [in_millis(each) for each in (spec.overhead, whole.requests, whole.limits)]
    rest = replace(spec, containers=(), init_containers=(), volumes=(), overhead={}, resources=None)
    return labels, containers, amounts, list(map(_volume_essence, spec.volumes)), rest


def _volume_essence(volume: api.Volume) -> object:
    if not volume.ephemeral:
        return volume
    claim = volume.ephemeral.volume_claim_template.spec
    return volume.name, in_millis(claim.resources.requests), replace(claim, resources=api.VolumeResources())


def template_hash(template: api.PodTemplate, pods: Sequence[Pod], label: str) -> str:
    """Returns the hash in the newest pod's label, or one that is made up if no pod has that label."""
    hashed = [pod.source.metadata for pod in pods if label in pod.profile.labels]
    if hashed:
        return max(hashed, key=lambda each: (each.creation_timestamp or "", each.name)).labels[label]
    return hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]


def labelled(obj: Described, labels: Mapping[str, str]) -> Described:
    """Returns the object or the template with these labels added."""
    return replace(obj, metadata=replace(obj.metadata, labels={**obj.metadata.labels, **labels}))


def annotated(obj: Described, annotations: Mapping[str, str]) -> Described:
    """Returns the object or the template with these annotations added."""
    metadata = replace(obj.metadata, annotations={**obj.metadata.annotations, **annotations})
    return replace(obj, metadata=metadata)


def pod_from(owner: api.Object, template: api.PodTemplate, name: str) -> api.Pod:
    metadata = api.Metadata(
        name=name,
        namespace=owner.metadata.namespace,
        labels=template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=(reference_to(owner),),
    )
    return api.Pod(api_version="v1", metadata=metadata, spec=unbound(template.spec))


def unbound(spec: api.PodSpec) -> api.PodSpec:
    """Turns a `nodeName` into affinity. Such a pod skips the scheduler, so it needs room but ignores NoSchedule."""
    if not spec.node_name:
        return spec
    tolerations = (*spec.tolerations, api.Toleration(operator="Exists", effect="NoSchedule"))
    return replace(pinned(spec, spec.node_name), tolerations=tolerations)


def pinned(spec: api.PodSpec, node: str) -> api.PodSpec:
    """Returns the spec with the node's name in place of its required node affinity."""
    nodes = replace(spec.affinity.node_affinity, required=only_node(node))
    return replace(spec, node_name="", affinity=replace(spec.affinity, node_affinity=nodes))


def target_node(spec: api.PodSpec) -> str | None:
    """Returns the node that a pod is on, or is pinned to."""
    if spec.node_name:
        return spec.node_name
    required = spec.affinity.node_affinity.required
    for term in required.node_selector_terms if required else ():
        for field in term.match_fields:
            if field.operator == "In" and len(field.values) == 1:
                return field.values[0]
    return None
