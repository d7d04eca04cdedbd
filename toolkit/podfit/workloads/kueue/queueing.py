"""Holds the pods that wait for Kueue, and gives each a ticket that says what its job asks for."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.groups import Group, GroupSpec
from podfit.model.naming import short_name
from podfit.model.profile import Profile, Profiles
from podfit.model.quotas import Queue
from podfit.model.snapshot import Pod
from podfit.model.tickets import NOT_YET, Ask, Option, Policy, QueuedJob, Reach, Ticket
from podfit.model.words import listed
from podfit.workloads.admission import Admission
from podfit.workloads.kueue.flavors import Flavors, Member, topology_request
from podfit.workloads.kueue.jobs import Job
from podfit.workloads.kueue.objects import KUEUE_KINDS, PREFIX, ClusterQueue, Workload
from podfit.workloads.kueue.queues import QueueLookup, policy_of
from podfit.workloads.kueue.usage import Survey, counts_of, reported, title_of
from podfit.workloads.quota import Quotas

_WAITS = "it waits in Kueue's queue"


def waits_for_kueue(pod: Pod) -> bool:
    """Says whether Kueue's admission is all that holds the pod."""
    return pod.held_by.startswith(_WAITS)


class _PodSet(NamedTuple):
    name: str
    member: Member
    charged: int
    """The number of pods that the ask pays for."""
    pods: Sequence[Pod] = ()


class Queueing:
    """A job asks for all its waiting pods at once. Further pods are charged one by one, on top of that."""

    def __init__(self, survey: Survey) -> None:
        self.pods: dict[str, Pod] = {}
        """The pods that got tickets."""
        self.groups: list[Group] = []
        self._survey, self._store = survey, survey.store
        self.book = survey.book()
        self._paid: set[Pod] = set()
        self._further: set[Pod] = set()
        replicas: dict[Hashable, list[Job]] = defaultdict(list)
        for job in survey.jobs.values():
            if job.kind == "pod" and job.pods[0].workload and not job.is_admitted:
                replicas[job.pods[0].workload, job.local_queue, job.priority, _shape(job.pods[0])].append(job)
            elif waiting := self._waiting(job):
                self._add(job, waiting)
        for jobs in replicas.values():
            self._add(jobs[0], {"main": [job.pods[0] for job in jobs]}, copies=len(jobs))
        matched = {job.workload.key for job in survey.jobs.values() if job.workload}
        for key, workload in self._store.of(Workload).items():
            if not (key in matched or workload.status.admission or workload.has("Finished")):
                self._add_unmatched(workload)
        self.book.line.sort(key=lambda job: (-job.priority, job.created, job.name))

    def _waiting(self, job: Job) -> dict[str, list[Pod]]:
        """Returns the job's pods that Kueue has yet to release, and notes which are paid for and which are further."""
        if all(pod.node for pod in job.pods):
            return {}
        further = list(filter(self._survey.is_further, job.pods))
        # A whole replica that is new is a job of its own.
        if len(further) < len(job.pods) or job.name.count("/") == 2:
            self._further.update(further)
        if not job.is_admitted:
            return dict(job.pod_sets)
        paid = Counter[str]()
        for each, _, left in counts_of(job.workload) if job.workload else ():
            paid[each.name] += left
        waiting = defaultdict(list)
        for name, pods in job.pod_sets.items():
            for index, pod in enumerate(sorted(pods, key=self._further.__contains__)):
                if pod in self._further or (pod.planned and index >= paid.get(name, len(pods))):
                    waiting[name].append(pod)
                elif pod.node is None and job.holds(pod):
                    waiting[name].append(pod)
                    self._paid.add(pod)
                elif pod.node is None:
                    self.book.starting.setdefault(short_name(job.name), []).append(pod.name)
        return waiting

    def _add(self, job: Job, waiting: dict[str, list[Pod]], copies: int = 0) -> None:
        alike = defaultdict(list)
        for name, pods in waiting.items():
            for pod in pods:
                alike[name, _shape(pod)].append(pod)
        sets = [
            _PodSet(
                name,
                Member(pods[0].profile, topology_request(pods[0].source.metadata.annotations)),
                1 if copies else sum(pod not in self._paid and pod not in self._further for pod in pods),
                pods,
            )
            for (name, _), pods in alike.items()
        ]
        lookup = self._survey.queues.lookup(job.namespace, job.local_queue)
        if job.workload and not job.workload.spec.active and not lookup.refusal:
            lookup = lookup._replace(refusal="its Workload is deactivated", is_stopped=True)
        if job.is_suspended and (reason := self._refused([pod for pods in waiting.values() for pod in pods])):
            text = (
                f"Once `{short_name(job.name)}` is admitted, the API server would refuse its pods: {reason}."
            )
            lookup = lookup._replace(caveats=(*lookup.caveats, Caveat("queued-pods-refused", text)))
        name = (copies and job.pods[0].workload) or job.name
        queued, asks = self._queued(name, job.local_queue, lookup, sets, job)
        queued = dataclasses.replace(queued, priority=job.priority, created=job.created, copies=copies)
        self.book.line.append(queued)
        flavors = self._survey.flavors(lookup.queue) if lookup.queue else None
        for ask, members in asks.items():
            for each in members:
                self._issue(queued, ask, each, flavors)
        if not copies:
            self.groups.append(
                Group(GroupSpec(job.name, "Kueue", len(job.pods)), tuple(p.name for p in job.pods))
            )

    def _refused(self, pods: Sequence[Pod]) -> str:
        """Returns why the API server would refuse the pods of a suspended job, which it has not seen yet."""
        (admission, quotas), charged = self._policies, []
        reason = next(filter(None, map(admission.refusal, {p.profile: p.source for p in pods}.values())), "")
        for pod in pods if quotas.covers(pods[0].profile) else ():
            if reason := reason or quotas.charge(pod.profile, []):
                break
            charged.append(pod)
        for pod in charged:
            quotas.book(pod.profile, [], -1)
        return reason.rstrip(".")

    @cached_property
    def _policies(self) -> tuple[Admission, Quotas]:
        return Admission(self._store), Quotas(self._store, self._survey.pods)

    def _add_unmatched(self, workload: Workload) -> None:
        """Gives a waiting Workload its place in the line, although its job is not in the input."""
        metadata, spec = workload.metadata, workload.spec
        profiles = (
            Profiles().of(api.Pod(metadata=metadata, spec=each.template.spec)) for each in spec.pod_sets
        )
        sets = [
            _PodSet(each.name, Member(profile, each.topology_request), each.count)
            for each, profile in zip(spec.pod_sets, profiles, strict=True)
        ]
        lookup = self._survey.queues.lookup(metadata.namespace, spec.queue_name)
        if spec.active and lookup.queue:
            name = title_of(workload).replace("/", "/workload/", 1)
            queued, _ = self._queued(name, spec.queue_name, lookup, sets, None)
            created = metadata.creation_timestamp or NOT_YET
            self.book.line.append(dataclasses.replace(queued, priority=spec.priority or 0, created=created))

    def _queued(
        self, name: str, local_queue: str, lookup: QueueLookup, sets: Sequence[_PodSet], job: Job | None
    ) -> tuple[QueuedJob, dict[Ask, list[_PodSet]]]:
        queue, refusal, is_stopped, caveats = lookup
        sharing = defaultdict(list)
        for index, each in enumerate(sets):
            sharing[each.member.topology.pod_set_group_name or index].append(each)
        asks = {self._ask(members, queue, job): members for members in sharing.values()}
        if queue:
            asked = {resource for each in sets for resource in each.member.profile.requests} - {"pods"}
            uncovered = sorted(asked - self._survey.flavors(queue).covered)
            ignored = [each for each in uncovered if each in self._admitted_resources[queue.key]]
            if (lacking := [each for each in uncovered if each not in ignored]) and (
                is_stopped or not refusal
            ):
                refusal, is_stopped = f"ClusterQueue `{queue.key}` has no quota for {listed(lacking)}", False
            caveats += tuple(self._doubts(name, queue, sets, job, lacking, ignored))
        if not refusal and (unsuited := next((ask for ask in asks if not ask.options), None)):
            refusal = f"no flavor suits it: {'; '.join(unsuited.rejected) or 'its queue has none'}"
        own, policy = (self.book.queues[queue.key], policy_of(queue)) if queue else (Queue("", {}), Policy())
        where = f"{name.partition('/')[0]}/{local_queue}"
        queued = QueuedJob(
            name, where, own, self.book, tuple(asks), policy, refusal=refusal, is_stopped=is_stopped
        )
        return dataclasses.replace(queued, caveats=caveats), asks

    def _ask(self, sets: Sequence[_PodSet], queue: ClusterQueue | None, job: Job | None) -> Ask:
        amounts = Counter[str]()
        for each in sets:
            amounts.update({name: n * each.charged for name, n in each.member.profile.requests.items()})
        name = listed(dict.fromkeys(each.name for each in sets))
        if queue is None:
            return Ask(name, amounts, (Option({}),))
        options, rejected = self._survey.flavors(queue).options([each.member for each in sets])
        record = job and job.is_admitted and (self._survey.inferred.get(job.name) or job.workload)
        for held, _, count in counts_of(record) if record else ():
            if held.name == sets[0].name and count:
                rank = next((each.rank for each in options if each.flavors == held.flavors), 0)
                known = self._survey.flavors(queue).specs
                flavors = {resource: flavor for resource, flavor in held.flavors.items() if flavor in known}
                return Ask(name, amounts, (Option(flavors, rank),))
        return Ask(name, amounts, tuple(options), tuple(rejected))

    @cached_property
    def _admitted_resources(self) -> dict[str, set[str]]:
        """For each queue, the resources that its admitted jobs ask for, whether or not it covers them."""
        found = defaultdict[str, set[str]](set)
        for job in self._survey.jobs.values():
            if job.is_admitted and (
                queue := self._survey.queues.lookup(job.namespace, job.local_queue).queue
            ):
                found[queue.key].update(resource for pod in job.pods for resource in pod.profile.requests)
        return found

    @cached_property
    def _guessed_roots(self) -> set[Queue]:
        given = self._store.of(ClusterQueue)
        return {each.queue.root for each in self._survey.guessed if not reported(given[each.queue.name])}

    def _doubts(
        self,
        name: str,
        queue: ClusterQueue,
        sets: Sequence[_PodSet],
        job: Job | None,
        lacking: Sequence[str],
        ignored: Sequence[str],
    ) -> Iterator[Caveat]:
        title, pods = f"`{short_name(name)}`", [each.pods[0] for each in sets if each.pods]
        if lacking:
            text = f"Kueue's configuration is not read. It may exclude or transform {listed(lacking)}."
            yield Caveat("uncovered-resource", text, Weight.REFUSAL)
        if ignored:
            text = (
                f"`{queue.key}` has no quota for {listed(ignored)}, and has admitted jobs that ask for it. Kueue's "
                "configuration is taken to exclude it."
            )
            yield Caveat("excluded-resource", text)
        if self.book.queues[queue.key].root in self._guessed_roots:
            text = (
                f"The input has neither all Workloads nor the status of `{queue.key}` and its cohort, so their usage "
                "is counted from pods. Jobs that the input lacks may hold more."
            )
            yield Caveat("usage-from-pods", text)
        if any(pod.claims for pod in pods):
            yield Caveat(
                "queued-claims", f"The devices that {title} claims are not charged to its queue's quota."
            )
        if job and job.is_admitted and any(pod not in self._paid for each in sets for pod in each.pods):
            text = (
                f"Unless {title} is an elastic job, Kueue stops it when it grows, and queues it again whole."
            )
            yield Caveat("queued-growth", text, Weight.DISRUPTION)
        elif job and (
            f"{PREFIX}job-min-parallelism" in job.metadata.annotations
            or (job.workload and any(each.min_count for each in job.workload.spec.pod_sets))
        ):
            text = f"Kueue may admit {title} with fewer pods. It is tested at its full size."
            yield Caveat("partial-admission", text, Weight.REFUSAL)

    def _issue(self, job: QueuedJob, ask: Ask, pod_set: _PodSet, flavors: Flavors | None) -> None:
        """Gives the pods every option's tolerations. Each `Reach` withholds those that its option lacks."""
        sample = pod_set.member.profile
        given = [flavors.given_to(sample, option) if flavors else [] for option in ask.options]
        granted = [[each for spec in specs for each in spec.tolerations] for specs in given]
        added = tuple(dict.fromkeys(t for each in granted for t in each if t not in sample.spec.tolerations))
        reaches = tuple(
            Reach(
                flavors.selector(specs) if flavors else (),
                (*sample.spec.tolerations, *own),
                tuple(each for each in added if each not in own),
            )
            for specs, own in zip(given, granted, strict=True)
        )
        # A spread constraint counts only the nodes that its pod selects.
        common = [r for reach in reaches[:1] for r in reach.selector if all(r in x.selector for x in reaches)]
        narrowed = tuple(each for each in common if each.values and sample.spread)
        tickets = {
            "further": Ticket(job, ask, reaches, sample.requests),
            "paid": Ticket(job, ask, reaches, {}, is_paid=True),
            "": Ticket(job, ask, reaches, {}),
        }
        profiles: dict[tuple[Profile, str], Profile] = {}
        for pod in pod_set.pods:
            role, old = (
                "further" if pod in self._further else "paid" if pod in self._paid else "",
                pod.profile,
            )
            if (old, role) not in profiles:
                spec = replace(old.spec, tolerations=old.spec.tolerations + added)
                profiles[old, role] = dataclasses.replace(
                    old, spec=spec, node_selector=old.node_selector + narrowed, ticket=tickets[role]
                )
            self.pods[pod.name] = dataclasses.replace(self._held(pod, job), profile=profiles[old, role])

    def _held(self, pod: Pod, job: QueuedJob) -> Pod:
        """Returns the pod as held by Kueue, unless it has another hold or the input has nothing of Kueue's."""
        gates = [gate.name for gate in pod.source.spec.scheduling_gates]
        is_kueues = all(name.startswith(PREFIX) for name in gates) and (
            gates or pod.held_by.endswith("suspended")
        )
        if is_kueues or (pod.state == "pending" and any(map(self._store.tables.get, KUEUE_KINDS))):
            return dataclasses.replace(
                pod, state="held", held_by=f"{_WAITS} {job.local_queue}", nominated=None
            )
        return pod


def _shape(pod: Pod) -> Hashable:
    """Returns what a flavor's choice reads of a pod."""
    profile = pod.profile
    asked = topology_request(pod.source.metadata.annotations)
    required = profile.spec.affinity.node_affinity.required
    return tuple(profile.requests.items()), profile.node_selector, required, profile.spec.tolerations, asked
