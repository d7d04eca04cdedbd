"""The workloads, pods and claims that `tolerate` and `set_alternatives` change, and how."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as copy_with
from typing import Any

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import own_claims, stored
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, title, unused
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import listed
from podfit.workloads.kinds import AnyWorkload, with_template, workloads_of
from podfit.workloads.lookup import PodChoice, choices_in, find, is_group, select_pods, sets_of

SpecEdit = Callable[[api.PodSpec], api.PodSpec]
ClaimEdit = Callable[[api.DeviceClaim], api.DeviceClaim]

_IMMUTABLE = "The spec of a claim or a claim template is immutable, so the command deletes and recreates it."


@dataclass
class Targets:
    """Gathers an edit: the changed objects, and the commands that change the real ones."""

    snapshot: Snapshot
    argument: list[Any] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    workloads: dict[str, AnyWorkload] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    """Those named, and the waiting pods of the workloads."""
    alone: set[str] = field(default_factory=set)
    """The pods whose workload does not change with them."""
    running: dict[str, Pod] = field(default_factory=dict)
    """The running pods of the controllers that were named."""
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _changed: dict[str, api.Object] = field(default_factory=dict)
    _replaced: dict[str, Pod] = field(default_factory=dict)
    """The real pods that the commands replace, along with the claims that were made for them."""

    @classmethod
    def of(cls, snapshot: Snapshot, choice: PodChoice) -> "Targets":
        targets = cls(snapshot)
        for each in choices_in(choice, "pods"):
            targets.argument.append(each if isinstance(each, str) else dict(each))
            if not isinstance(each, str) or is_group(each):
                pods: Sequence[Pod] = select_pods(snapshot, each)
                targets.words.append(f"the pending pods of {each}")
            else:
                named = find(snapshot, each)
                pods = [pod for pod in named.pods if named.is_pod or pod.state in ("pending", "held")]
                targets.words.append(title(named.workload) if named.workload else each)
                targets.running |= {pod.name: pod for pod in named.pods if pod.state == "running"}
                if named.workload:
                    targets.workloads[named.name] = named.workload
            targets.pods |= {pod.name: pod for pod in pods}
        if not targets.argument:
            raise InputError("Give at least one pod or workload.")
        targets.alone = {
            name for name, pod in targets.pods.items() if targets.workloads.keys().isdisjoint(pod.owners)
        }
        return targets

    def finish(self, sentence: str, call: Call) -> Edit:
        stuck = [pod.source for pod in self._replaced.values() if not self._rolls(pod)]
        change = Change(
            sentence=sentence,
            call=call,
            commands=(*self.commands, *(kubectl.about("delete", pod) for pod in stuck)),
            notes=tuple(dict.fromkeys(self.notes)) if self._changed else ("Nothing changes.", *self.notes),
        )
        return self.snapshot.store.put(self._changed.values()), change

    def _now(self, obj: Any) -> Any:
        return self._changed.get(full_name(obj), obj)

    def _put(self, obj: api.Object) -> None:
        self._changed[full_name(obj)] = obj

    def edit_specs(
        self,
        edit: SpecEdit,
        patch: Callable[[api.PodSpec, str], kubectl.JsonPatch],
        *,
        live: bool,
        running: bool = False,
    ) -> None:
        """`patch` gives the operations for a spec at a path. `live` says whether a real pod accepts them.

        With `running`, the workloads' running pods change too.
        """
        for workload in self.workloads.values():
            before = self._now(workload).spec.template.spec
            for member in map(self._now, (workload, *sets_of(self.snapshot, workload))):
                template = member.spec.template
                if (spec := edit(template.spec)) != template.spec:
                    self._put(with_template(member, replace(template, spec=spec)))
            if edit(before) != before:
                self._patch_template(workload, patch(before, "/spec/template/spec"), live)
        for name, pod in (self.pods | self.running if running else self.pods).items():
            if name in self.alone or name in self.snapshot.store.of(api.Pod):
                self._edit_pod(pod, edit, patch(pod.source.spec, "/spec") if live else [])

    def _patch_template(self, workload: AnyWorkload, operations: kubectl.JsonPatch, live: bool) -> None:
        # Until a suspended Job first starts, it accepts changes to where its pods may go.
        if isinstance(workload, api.Job) and not (live and workload.spec.suspend):
            self.notes.append(
                f"A Job's template is immutable: change the manifest of {workload.key} for new pods."
            )
            return
        self.commands.append(kubectl.patch(workload, operations))
        if not isinstance(workload, api.ReplicaSet | api.Job):
            self.notes.append("The real command also rolls the running pods, which stay where they are here.")

    def _edit_pod(self, pod: Pod, edit: SpecEdit, operations: kubectl.JsonPatch) -> None:
        source = self._now(stored(self.snapshot, pod))
        if (spec := edit(source.spec)) == source.spec:
            return
        self._put(replace(source, spec=spec))
        if pod.planned and pod.name in self.alone:
            self.notes.append(
                "kubectl cannot change a replica that does not exist yet: name its workload instead."
            )
        elif pod.planned or pod.name in self._replaced:
            return
        elif self._rolls(pod):
            self._replaced[pod.name] = pod
        elif operations:
            self.commands.append(kubectl.patch(source, operations))
        elif pod.name in self.alone or isinstance(self.workloads.get(pod.owners[0]), api.Job):
            self.notes.append(f"A pod's claims are immutable: {pod.name} must be made anew to use the copy.")
        else:
            self._replaced[pod.name] = pod

    def _rolls(self, pod: Pod) -> bool:
        """A StatefulSet's rollout waits for a pending member, and does not replace it."""
        rolling = (api.Deployment, api.DaemonSet, *([api.StatefulSet] if pod.node else []))
        return any(isinstance(self.workloads.get(name), rolling) for name in pod.owners)

    def _entries(self) -> Iterator[tuple[str, api.PodClaim]]:
        for workload in self.workloads.values():
            yield from (
                (workload.metadata.namespace, each) for each in workload.spec.template.spec.resource_claims
            )
        for pod in self.pods.values():
            if pod.node is None:
                yield from ((pod.profile.namespace, each) for each in pod.source.spec.resource_claims)

    def templates(self) -> list[api.ResourceClaimTemplate]:
        known = self.snapshot.store.of(api.ResourceClaimTemplate)
        keys = {f"{namespace}/{entry.resource_claim_template_name}" for namespace, entry in self._entries()}
        return [known[key] for key in sorted(keys) if key in known]

    def claims(self) -> list[api.ResourceClaim]:
        """Those that exist."""
        keys = {key for pod in self.pods.values() for key in pod.claims}
        keys |= {f"{namespace}/{entry.resource_claim_name}" for namespace, entry in self._entries()}
        return [
            self.snapshot.claims[key]
            for key in sorted(keys)
            if key in self.snapshot.store.of(api.ResourceClaim)
        ]

    def edit_claims(self, edit: ClaimEdit, suffix: str) -> None:
        """A template that others use too is copied under a name that ends in `suffix`."""
        for template in self.templates():
            self.edit_template(
                template, edit, self._name(template, suffix) if self._shared(template) else None
            )
        remade = {key for pod in self._replaced.values() for key in own_claims(pod)}
        for claim in self.claims():
            self.edit_claim(claim, edit, by_command=claim.key not in remade)

    def edit_claim(self, claim: api.ResourceClaim, edit: ClaimEdit, *, by_command: bool = True) -> None:
        before, after = claim.spec.devices, edit(claim.spec.devices)
        if after != before and claim.status.allocation:
            self.notes.append(f"The claim {claim.key} has its devices already, and stays as it is.")
        elif after != before:
            self._put(replace(claim, spec=api.ResourceClaimSpec(after)))
            if by_command:
                self.commands.append(kubectl.recreate(claim, _claim_patch(claim, before, after, "/spec")))
                self.notes.append(_IMMUTABLE)

    def edit_template(self, template: api.ResourceClaimTemplate, edit: ClaimEdit, copy: str | None) -> None:
        before, after = template.spec.spec.devices, edit(template.spec.spec.devices)
        if after == before:
            return
        name, namespace = template.metadata.name, template.metadata.namespace
        spec = api.ResourceClaimTemplateSpec(api.ResourceClaimSpec(after))
        self._put(
            replace(
                template, metadata=api.Metadata(copy, namespace) if copy else template.metadata, spec=spec
            )
        )
        operations = _claim_patch(template, before, after, "/spec/spec")
        self.commands.append(kubectl.recreate(template, operations, as_name=copy))
        self.notes.append(
            f"Others use the template {template.key} too, so {copy} is a copy." if copy else _IMMUTABLE
        )
        if copy:
            self._within(namespace).edit_specs(
                lambda pod: _repointed(pod, name, copy),
                lambda pod, at: [
                    {
                        "op": "add",
                        "path": f"{at}/resourceClaims",
                        "value": _repointed(pod, name, copy).resource_claims,
                    }
                ],
                live=False,
            )

    def _within(self, namespace: str) -> "Targets":
        """The same edit, seen from one namespace: a template's name means nothing outside its own."""
        return copy_with(
            self,
            workloads={k: w for k, w in self.workloads.items() if w.metadata.namespace == namespace},
            pods={
                k: pod for k, pod in self.pods.items() if pod.profile.namespace == namespace and not pod.node
            },
        )

    def _shared(self, template: api.ResourceClaimTemplate) -> bool:
        ours = {full_name(each) for w in self.workloads.values() for each in (w, *sets_of(self.snapshot, w))}
        others = [
            (each.metadata.namespace, each.spec.template.spec)
            for each in workloads_of(self.snapshot.store)
            if full_name(each) not in ours
        ]
        others += [
            (pod.profile.namespace, pod.source.spec)
            for pod in self.snapshot.pods.values()
            if pod.claims
            and pod.state != "ended"
            and pod.name not in self.pods
            and ours.isdisjoint(pod.owners)
        ]
        return any(
            f"{namespace}/{entry.resource_claim_template_name}" == template.key
            for namespace, spec in others
            for entry in spec.resource_claims
        )

    def _name(self, template: api.ResourceClaimTemplate, suffix: str) -> str:
        known = self.snapshot.store.of(api.ResourceClaimTemplate)
        return unused(f"{template.key}-{suffix}", known).partition("/")[2]

    @property
    def in_words(self) -> str:
        return listed(self.words)


def _repointed(spec: api.PodSpec, old: str, new: str) -> api.PodSpec:
    entries = tuple(
        replace(entry, resource_claim_template_name=new)
        if entry.resource_claim_template_name == old
        else entry
        for entry in spec.resource_claims
    )
    return replace(spec, resource_claims=entries)


def _claim_patch(
    obj: api.Object, before: api.DeviceClaim, after: api.DeviceClaim, at: str
) -> kubectl.JsonPatch:
    exactly = "" if obj.api_version.endswith("/v1beta1") else "/exactly"
    values: dict[str, object] = {}
    for index, (old, new) in enumerate(zip(before.requests, after.requests, strict=True)):
        if new != old and new.exactly:
            values[f"requests/{index}{exactly}/tolerations"] = new.exactly.tolerations
        elif new != old:
            values[f"requests/{index}/firstAvailable"] = new.first_available
    if after.constraints != before.constraints:
        values["constraints"] = after.constraints
    return [{"op": "add", "path": f"{at}/devices/{path}", "value": value} for path, value in values.items()]
