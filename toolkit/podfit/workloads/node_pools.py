"""Karpenter's NodePools, which say what new nodes may be like."""

from typing import ClassVar

from podfit.model import api
from podfit.model.quantity import Quantity
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn


class NodeRequirement(Section, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()
    min_values: int | None = None
    """How many distinct values the types of a new node must keep."""

    allowed = {"operator": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte")}


class NewNode(Section, frozen=True):
    requirements: tuple[NodeRequirement, ...] = ()
    taints: tuple[api.Taint, ...] = ()

    unread = "expireAfter nodeClassRef startupTaints terminationGracePeriod"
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
