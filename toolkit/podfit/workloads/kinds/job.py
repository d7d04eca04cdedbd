"""A Job runs up to `parallelism` pods at a time, until enough of them have succeeded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count, islice
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.snapshot import Node, Pod
from podfit.model.store import Store
from podfit.model.words import counted
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.groups.upstream import Scheduling
from podfit.workloads.replicas import Batch, Planner, has_succeeded, is_active
from podfit.workloads.templates import labelled

_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_FINISHED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
_DEFAULT_BACKOFF_LIMIT = 6
_MOST_INDEXED_PARALLELISM = 100_000
_FAILS = (
    "Evicting {} exceeds a Job's backoffLimit. Unless its podFailurePolicy ignores disruptions, the Job fails, "
    "ends its other pods and replaces none."
)
_FAILS_BY_POLICY = (
    "Evicting {} can match a rule of a Job's podFailurePolicy that fails the Job or the pod's index. "
    "Then no successor is made."
)
_KILLED = {137, 143}
"""The exit codes of a container that SIGKILL or SIGTERM has ended."""


class ExitCodes(Section, frozen=True):
    operator: str = "In"
    values: tuple[int, ...] = ()


class ConditionPattern(Section, frozen=True):
    type: str
    status: str = "True"


class FailureRule(Section, frozen=True):
    action: str
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[ConditionPattern, ...] = ()

    allowed = {"action": ("FailJob", "FailIndex", "Ignore", "Count")}


class FailurePolicy(Section, frozen=True):
    rules: tuple[FailureRule, ...] = ()

    def actions_on_eviction(self) -> Iterator[str]:
        """Yields what it may do about an evicted pod, whose exit code is open. The first matching rule decides."""
        for rule in self.rules:
            if ConditionPattern("DisruptionTarget") in rule.on_pod_conditions:
                yield rule.action
                return
            codes = rule.on_exit_codes
            if codes and any((code in codes.values) == (codes.operator == "In") for code in _KILLED):
                yield rule.action
        yield "Count"


class JobSpec(Section, frozen=True):
    template: api.PodTemplate
    selector: api.LabelSelector | None = None
    manual_selector: bool = False
    parallelism: int | None = None
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    managed_by: str = ""
    scheduling: Scheduling | None = None

    allowed = {
        "parallelism": range(2**31),
        "completions": range(2**31),
        "completionMode": ("NonIndexed", "Indexed"),
    }

    @property
    def width(self) -> int:
        """How many pods run at once at the start."""
        parallelism = 1 if self.parallelism is None else self.parallelism
        return parallelism if self.completions is None else min(parallelism, self.completions)


class JobTemplate(Section, frozen=True):
    spec: JobSpec
    metadata: api.Metadata = api.Metadata()


class JobStatus(Section, frozen=True):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    conditions: tuple[api.Condition, ...] = ()
    start_time: str | None = None
    ready: int | None = None

    quiet = True


class Job(Workload, frozen=True, kw_only=True):
    spec: JobSpec
    status: JobStatus = JobStatus()

    default_api_version: ClassVar[str] = "batch/v1"
    plural = "jobs"
    server_defaults = ("selector", "parallelism", "completions")
    own_labels = (_INDEX_LABEL,)
    size_field = "spec.parallelism"
    template_change = "refused"

    def applied_over(self, stored: Self) -> Self:
        """Keeps the labels that the API server added to the stored template, which the manifest lacks."""
        labels = stored.spec.template.metadata.labels | self.spec.template.metadata.labels
        merged = super().applied_over(stored)
        return replace(merged, spec=replace(merged.spec, template=labelled(self.spec.template, labels)))

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        return (PodSet(self.spec.template, self.spec.width),)

    @property
    def scheduling(self) -> Scheduling | None:
        return self.spec.scheduling

    @property
    def _finished(self) -> bool:
        return any(each.type in _FINISHED and each.status == "True" for each in self.status.conditions)

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        return self.work_left(family)

    def work_left(self, family: Family) -> int:
        """Returns how many pods it has work for now."""
        if self._finished:
            return 0
        active = sum(map(is_active, family.pods))
        if self.spec.managed_by not in ("", _JOB_CONTROLLER):
            # Another controller, such as MultiKueue, runs its pods in another cluster.
            return active
        done = max(self.status.succeeded, sum(map(has_succeeded, family.pods)))
        if self.spec.completions is None:
            # In a work queue, the first success means that no more pods start.
            return min(self.size, active) if done else self.size
        return max(0, min(self.size, self.spec.completions - done - sum(map(len, self._failed_indexes()))))

    def _failed_indexes(self) -> list[range]:
        """Returns the indexes that have used up their retries, which the status writes like `1,3-5`."""
        spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", self.status.failed_indexes)
        return [range(int(first), int(last or first) + 1) for first, last in spans]

    def _open_indexes(self) -> Iterator[int]:
        start = 0
        for failed in self._failed_indexes():
            yield from range(start, failed.start)
            start = max(start, failed.stop)
        yield from count(start)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        names = () if self._has_manual_selector else _NAME_LABELS
        template = labelled(pod_set.template, dict.fromkeys(names, self.metadata.name))
        if self.spec.completion_mode != "Indexed":
            yield Batch(self, template, planner.names(self, missing))
            return
        done = (pod for pod in family.pods if is_active(pod) or has_succeeded(pod))
        used = {pod.profile.labels.get(_INDEX_LABEL) for pod in done}
        for index in islice((text for text in map(str, self._open_indexes()) if text not in used), missing):
            yield Batch(self, labelled(template, {_INDEX_LABEL: index}), [planner.name(self, index)])

    def abandons(self, pod: api.Pod, nodes: Mapping[str, Node]) -> bool:
        return self._finished

    def eviction_caveat(self, pods: Sequence[Pod]) -> str:
        actions = set((self.spec.pod_failure_policy or FailurePolicy()).actions_on_eviction())
        if actions & {"FailJob", "FailIndex"}:
            return _FAILS_BY_POLICY
        if "Count" not in actions:
            return ""
        limit = self.spec.backoff_limit
        if limit is None:
            limit = _DEFAULT_BACKOFF_LIMIT if self.spec.backoff_limit_per_index is None else 2**31 - 1
        return _FAILS if len(pods) > limit - self.status.failed else ""

    @property
    def size(self) -> int:
        return 1 if self.spec.parallelism is None else self.spec.parallelism

    @property
    def largest_size(self) -> int:
        return _MOST_INDEXED_PARALLELISM if self.spec.completion_mode == "Indexed" else super().largest_size

    def resized(self, size: int) -> Self:
        spec = self.spec
        # The API server gives a Job with neither number one completion.
        completions = 1 if spec.parallelism is None and spec.completions is None else spec.completions
        return replace(self, spec=replace(spec, parallelism=size, completions=completions))

    def scaling_notes(self, family: Family) -> Iterator[str]:
        if self._finished:
            yield "The Job has finished, so it starts no pods."
        elif (left := self.work_left(family)) < self.size:
            yield f"The Job has work left for only {counted(left, 'pod')}."

    def current_size(self, family: Family) -> int:
        return sum(map(is_active, family.pods))

    def grown(self, family: Family, count: int) -> Self:
        spec = replace(self.spec, completions=2**31, parallelism=self.current_size(family) + count)
        return replace(self, spec=spec, status=JobStatus())

    def growth_notes(self, family: Family, count: int) -> Iterator[Caveat]:
        present = self.current_size(family)
        if (work := self.resized(present + count).work_left(family) - present) < count:
            yield Caveat(
                "replicas-wait",
                f"The count is of room: Job {self.key} has work left for {counted(max(work, 0), 'more pod')}.",
            )
        if self.suspended:
            yield Caveat("replicas-wait", f"Job {self.key} is suspended. The count is for when it resumes.")

    def accepts_new_placement(self, family: Family) -> bool:
        return self.suspended and not self._has_started(family)

    def _has_started(self, family: Family) -> bool:
        status, created = self.status, self.metadata.creation_timestamp
        if status.start_time or status.ready is not None:
            return bool(status.start_time)
        # The controller always writes `ready`, so this is a snapshot that kept neither field.
        suspensions = (c.last_transition_time for c in status.conditions if c.type == "Suspended")
        was_suspended_later = any(
            datetime.fromisoformat(time) - datetime.fromisoformat(created) > timedelta(seconds=1)
            for time in suspensions
            if time and created
        )
        has_pods = any(not pod.planned for pod in family.pods)
        return bool(was_suspended_later or has_pods or status.succeeded or status.failed)

    def afresh(self) -> Self:
        spec = replace(self.spec, manual_selector=self._has_manual_selector)
        return replace(super().afresh(), spec=spec, status=JobStatus())

    @property
    def _has_manual_selector(self) -> bool:
        """An old snapshot lacks `manualSelector`, but a generated selector names the Job's own uid."""
        uid, selector = self.metadata.uid, self.spec.selector
        named = {selector.match_labels.get(key) for key in _UID_LABELS} - {None} if selector else set()
        return self.spec.manual_selector or (bool(selector) and not (uid in named if uid else named))

    def recreation_patch(self) -> Mapping[str, Any]:
        if self._has_manual_selector:
            return {}
        metadata = {"labels": dict.fromkeys(_UID_LABELS)}
        spec = {"selector": None, "template": {"metadata": metadata}}
        return {"metadata": metadata, "spec": spec}
