"""A toy workload kind: one lead and some hands, with no `spec.template`. It may run them through Jobs."""

from typing import ClassVar

from msgspec.structs import replace

from podfit.model import api
from podfit.workloads.adapter import PodSet, Section, Workload
from podfit.workloads.kinds.job import Job

CREW, ROLE = "example.com/crew", "example.com/role"


class Hands(Section, frozen=True):
    pod: api.PodTemplate
    count: int = 1

    allowed: ClassVar = {"count": range(100)}


class CrewSpec(Section, frozen=True):
    lead: api.PodTemplate
    hands: Hands
    suspend: bool = False

    unread = "motto"
    unmodelled = "rota"


class Crew(Workload, frozen=True, kw_only=True):
    spec: CrewSpec

    default_api_version: ClassVar[str] = "example.com/v1"
    plural = "crews"
    manages = (Job,)
    unit, size_field = "hand", "spec.hands.count"

    def pod_sets(self, store):
        roles = (("lead", self.spec.lead, 1), ("hand", self.spec.hands.pod, self.size))
        return [PodSet(pod, n, role, {CREW: self.metadata.name, ROLE: role}) for role, pod, n in roles]

    @classmethod
    def name_above(cls, kind, name, labels):
        return labels.get(CREW)

    @property
    def size(self):
        return self.spec.hands.count

    def resized(self, size):
        return replace(self, spec=replace(self.spec, hands=replace(self.spec.hands, count=size)))
