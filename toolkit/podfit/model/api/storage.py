"""Volumes, their claims and their classes."""

from typing import ClassVar

from podfit.model.api.meta import LabelSelector, Metadata, NodeSelector, Object, Part
from podfit.model.quantity import Quantity


class VolumeResources(Part, frozen=True):
    requests: dict[str, Quantity] = {}


class VolumeClaimSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResources = VolumeResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class VolumeClaimTemplate(Part, frozen=True):
    metadata: Metadata = Metadata()
    spec: VolumeClaimSpec = VolumeClaimSpec()


class Phase(Part, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Object, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: VolumeClaimSpec = VolumeClaimSpec()
    status: Phase = Phase()


class VolumeNodeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class CSISource(Part, frozen=True):
    driver: str
    volume_handle: str = ""


class PathSource(Part, frozen=True):
    """A path on a node."""

    medium: str = ""


class ClaimReference(Part, frozen=True):
    namespace: str = ""
    name: str = ""


class VolumeSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: dict[str, Quantity] = {}
    claim_ref: ClaimReference | None = None
    csi: CSISource | None = None
    local: PathSource | None = None
    host_path: PathSource | None = None
    node_affinity: VolumeNodeAffinity | None = None
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Object, frozen=True, kw_only=True):
    spec: VolumeSpec = VolumeSpec()
    status: Phase = Phase()


class TopologyRequirement(Part, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Part, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "storage.k8s.io/v1"
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class VolumeCount(Part, frozen=True):
    count: int | None = None


class CSINodeDriver(Part, frozen=True):
    name: str
    allocatable: VolumeCount | None = None


class CSINodeSpec(Part, frozen=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(Object, frozen=True, kw_only=True):
    default_api_version: ClassVar[str] = "storage.k8s.io/v1"
    spec: CSINodeSpec = CSINodeSpec()
