"""A CronJob makes a Job at set times. Each of those counts for itself, and a new manifest for one more run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from podfit.model.caveats import Caveat
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.groups.upstream import Scheduling
from podfit.workloads.kinds.job import Job, JobTemplate
from podfit.workloads.replicas import Batch, Planner, is_active
from podfit.workloads.templates import annotated, same_template

_NEXT_RUN = "podfit/next-run"
"""The annotation on a stored CronJob that an edit has changed, so that its next run is asked about."""


class CronJobSpec(Section, frozen=True):
    job_template: JobTemplate
    suspend: bool = False
    concurrency_policy: str = "Allow"

    allowed = {"concurrencyPolicy": ("Allow", "Forbid", "Replace")}


class CronJob(Workload, frozen=True, kw_only=True):
    spec: CronJobSpec

    default_api_version: ClassVar[str] = "batch/v1"
    plural, short_name = "cronjobs", "cj"
    size_field = "spec.jobTemplate.spec.parallelism"
    template_change = "new pods only"
    repeats = True

    @property
    def job(self) -> Job:
        return Job(metadata=self.metadata, spec=self.spec.job_template.spec)

    @property
    def run_labels(self) -> Mapping[str, str]:
        return self.spec.job_template.metadata.labels

    def with_job(self, job: Job) -> Self:
        template = replace(self.spec.job_template, spec=job.spec)
        return annotated(replace(self, spec=replace(self.spec, job_template=template)), {_NEXT_RUN: "true"})

    def applied_over(self, stored: Self) -> Self:
        """Merges the manifest so that a change which scheduling does not read, such as a new image, adds no run."""
        merged, old = super().applied_over(stored), stored.templates()
        alike = {at: old[at] for at, each in merged.templates().items() if same_template(old[at], each)}
        return merged if merged.with_templates(alike).spec == stored.spec else merged.with_job(merged.job)

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        return self.job.pod_sets(store)

    @property
    def scheduling(self) -> Scheduling | None:
        return self.job.scheduling

    def _next_run(self, family: Family) -> Family:
        return Family(family.store, [pod for pod in family.pods if pod.owners[0] == full_name(self)])

    def members(self, family: Family) -> Iterator[tuple[PodSet, list[Pod]]]:
        return super().members(self._next_run(family))

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        own = self.current_size(family)
        if self.metadata.uid and _NEXT_RUN not in self.metadata.annotations:
            return own
        # Unless runs may overlap, the next one takes the room of the present one.
        earlier = 0 if self.spec.concurrency_policy == "Allow" else sum(map(is_active, family.pods)) - own
        return max(0, pod_set.count - earlier)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        batches = self.job.lacking(pod_set, missing, self._next_run(family), planner)
        return (batch._replace(owner=self) for batch in batches)

    @property
    def size(self) -> int:
        return self.job.size

    def resized(self, size: int) -> Self:
        return self.with_job(self.job.resized(size))

    def scaling_notes(self, family: Family) -> Iterator[str]:
        return self.job.scaling_notes(self._next_run(family))

    def current_size(self, family: Family) -> int:
        return self.job.current_size(self._next_run(family))

    def grown(self, family: Family, count: int) -> Self:
        grown = self.with_job(self.job.grown(self._next_run(family), count))
        return replace(grown, spec=replace(grown.spec, concurrency_policy="Allow"))

    def growth_notes(self, family: Family, count: int) -> Iterator[Caveat]:
        return self.job.growth_notes(self._next_run(family), count)
