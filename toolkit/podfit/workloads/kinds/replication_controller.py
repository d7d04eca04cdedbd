"""A ReplicationController is the forerunner of a ReplicaSet. Its selector is a plain mapping of labels."""

from typing import ClassVar

from podfit.model import api
from podfit.workloads.adapter import Section
from podfit.workloads.kinds.replica_set import Replicated
from podfit.workloads.operated import COUNT


class ReplicationControllerSpec(Section, frozen=True):
    template: api.PodTemplate
    selector: dict[str, str] = {}
    replicas: int | None = None

    allowed = {"replicas": COUNT}


class ReplicationController(Replicated, frozen=True, kw_only=True):
    spec: ReplicationControllerSpec  # type: ignore[assignment]

    default_api_version: ClassVar[str] = "v1"
    plural, short_name = "replicationcontrollers", "rc"
    template_change = "new pods only"

    @property
    def selector(self) -> api.LabelSelector:
        return api.LabelSelector(self.spec.selector or self.spec.template.metadata.labels)
