"""Karpenter's NodePools, which say what new nodes may be like."""

from collections.abc import Mapping
from typing import ClassVar

from podfit.model import api
from podfit.model.quantity import Quantity
from podfit.model.selectors import compares, meets
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn

POOL_LABEL = "karpenter.sh/nodepool"


class NodeRequirement(Section, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()
    min_values: int | None = None
    """How many distinct values the types of a new node must keep."""

    allowed = {"operator": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte")}

    def admits(self, labels: Mapping[str, str]) -> bool:
        value, strict = labels.get(self.key), self.operator.removesuffix("e")
        if strict == self.operator:
            return meets(api.Requirement(self.key, self.operator, self.values), value)
        return value is not None and any(value == n or compares(value, strict, n) for n in self.values)


class NodeClass(Section, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""

    unread = "apiVersion"


class NewNode(Section, frozen=True):
    requirements: tuple[NodeRequirement, ...] = ()
    taints: tuple[api.Taint, ...] = ()
    startup_taints: tuple[api.Taint, ...] = ()
    """They are gone once the node is ready. Like the fields below, they serve only to write a NodeClaim."""
    node_class_ref: NodeClass | None = None
    expire_after: str | None = None

    unread = "terminationGracePeriod"
    opaque = "kubelet resources"


class NodeTemplate(Section, frozen=True):
    metadata: api.Metadata = api.Metadata()
    spec: NewNode = NewNode()


class NodePoolSpec(Section, frozen=True):
    template: NodeTemplate = NodeTemplate()
    limits: dict[str, Quantity] = {}
    """The most of each resource, and of `nodes`, that the pool may have."""
    weight: int = 0
    replicas: int | None = None
    """The fixed number of nodes of a static pool."""

    allowed = {"weight": range(101), "replicas": range(2**31)}
    unread = "disruption"


class NodePool(AddOn, frozen=True, kw_only=True):
    spec: NodePoolSpec

    default_api_version: ClassVar[str] = "karpenter.sh/v1"
    namespaced, plural, older_versions = False, "nodepools", ("v1beta1",)

    @property
    def node_template(self) -> NodeTemplate:
        return self.spec.template
