"""What every Kubernetes object shares."""

from typing import ClassVar

import msgspec


class Part(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel", gc=False):
    """A piece of an object, holding only the fields that scheduling reads."""


class Requirement(Part, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class Taint(Part, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class Toleration(Part, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class Condition(Part, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class OwnerReference(Part, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(Part, frozen=True, kw_only=True, tag_field="kind", tag=True):
    """A whole object. The class's name is its kind."""

    namespaced: ClassVar[bool] = False
    default_api_version: ClassVar[str] = "v1"

    api_version: str = ""
    metadata: Metadata

    @property
    def key(self) -> str:
        """The key is `namespace/name`, or the bare name of a cluster-wide object."""
        return f"{self.metadata.namespace}/{self.metadata.name}" if self.namespaced else self.metadata.name
