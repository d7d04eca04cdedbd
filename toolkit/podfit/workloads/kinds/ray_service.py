"""A RayService keeps a RayCluster, and starts a second one beside it for an upgrade."""

from collections.abc import Iterator
from typing import Self

from podfit.workloads.adapter import Family, Section, Workload
from podfit.workloads.kinds.ray_cluster import RayCluster, RayClusterSpec, RayOwner
from podfit.workloads.operated import Status
from podfit.workloads.rollout_controller import Controller, PodMaker, SideBySide


class UpgradeStrategy(Section, frozen=True):
    type: str = "NewCluster"

    unread = "clusterUpgradeOptions"


class RayServiceSpec(Section, frozen=True):
    ray_cluster_config: RayClusterSpec
    suspend: bool = False
    managed_by: str = ""
    upgrade_strategy: UpgradeStrategy = UpgradeStrategy()

    unread = (
        "deploymentUnhealthySecondThreshold excludeHeadPodFromServeSvc rayClusterDeletionDelaySeconds "
        "serveConfigV2 serviceUnhealthySecondThreshold"
    )
    opaque = "serveService"


class Serving(Section, frozen=True):
    ray_cluster_name: str = ""

    quiet = True


class RayServiceStatus(Status, frozen=True):
    active_service_status: Serving = Serving()
    pending_service_status: Serving = Serving()


class RayService(RayOwner, frozen=True, kw_only=True):
    spec: RayServiceSpec
    status: RayServiceStatus = RayServiceStatus()

    plural = "rayservices"
    manages = (RayCluster,)
    cluster_field = ("ray_cluster_config", "/rayClusterConfig")
    template_change = "rolls"

    def children_named(self) -> Iterator[tuple[type[Workload], str]]:
        for each in (self.status.pending_service_status, self.status.active_service_status):
            if each.ray_cluster_name:
                yield RayCluster, each.ray_cluster_name

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller | None:
        if not (is_new and family.pods) or self.suspended or self.spec.upgrade_strategy.type != "NewCluster":
            return None
        return SideBySide(self.all_anew(family.store, maker), family.pods, "NewCluster")

    @property
    def cluster_name(self) -> str:
        return next((name for _, name in self.children_named()), self.metadata.name)
