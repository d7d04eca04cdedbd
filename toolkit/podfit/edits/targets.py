"""The workloads and pods that `tolerate` and `set_alternatives` change, with the commands that do it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as copy_with
from typing import Any

from msgspec.structs import replace

from podfit.edits import backups, kubectl
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import stored
from podfit.edits.scripts import addressed
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, kind_name, title
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import listed
from podfit.workloads.adapter import Workload
from podfit.workloads.family import family_of
from podfit.workloads.kinds import controller_kind
from podfit.workloads.lookup import PodChoice, choices_in, find, is_group, select_pods

SpecEdit = Callable[[api.PodSpec], api.PodSpec]
SpecPatch = Callable[[api.PodSpec, str], kubectl.JsonPatch]
"""Gives the operations that make a SpecEdit on a spec at a JSON pointer."""


@dataclass
class Targets:
    """Gathers an edit: the changed objects, and the commands that change the real ones."""

    snapshot: Snapshot
    argument: list[Any] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    workloads: dict[str, Workload] = field(default_factory=dict)
    pods: dict[str, Pod] = field(default_factory=dict)
    """The pods that were named, and the waiting pods of the workloads."""
    alone: set[str] = field(default_factory=set)
    """The pods whose workload does not change with them."""
    running: dict[str, Pod] = field(default_factory=dict)
    """The running pods of the controllers that were named."""
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changed: dict[str, api.Object] = field(default_factory=dict)
    dropped: list[api.Object] = field(default_factory=list)
    replaced: dict[str, Pod] = field(default_factory=dict)
    """The real pods that the commands replace, along with the claims that were made for them."""
    rolling: dict[str, Workload] = field(default_factory=dict)
    """The workloads whose running pods the commands replace, as they were."""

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

    @property
    def in_words(self) -> str:
        return listed(self.words)

    def finish(self, sentence: str, call: Call, supposed: str) -> Edit:
        change = self.change(sentence, call, supposed)
        return self.snapshot.store.drop(self.dropped).put(self.changed.values()), change

    def change(self, sentence: str, call: Call, supposed: str) -> Change:
        stuck = [pod.source for pod in self.replaced.values() if not self._rolls(pod)]
        rolling = self.rolling.values()
        children = (child for each in rolling for child in family_of(self.snapshot, each).children)
        waiting = (pod.source for pod in self.replaced.values() if self._rolls(pod) and not pod.node)
        return Change(
            sentence=sentence,
            call=call,
            commands=backups.then_delete(self.commands, stuck),
            notes=tuple(dict.fromkeys(self.notes)) if self.changed else ("Nothing changes.", *self.notes),
            _unpatched=(*rolling, *children, *waiting) if rolling else (),
            _supposed=supposed,
        )

    def current(self, obj: Any) -> Any:
        """Returns the object as this edit has left it so far."""
        return self.changed.get(full_name(obj), obj)

    def put(self, obj: api.Object) -> None:
        self.changed[full_name(obj)] = obj

    def within(self, namespace: str) -> "Targets":
        """Returns the same edit, narrowed to the workloads and the waiting pods of one namespace."""
        return copy_with(
            self,
            workloads={k: w for k, w in self.workloads.items() if w.metadata.namespace == namespace},
            pods={
                k: pod for k, pod in self.pods.items() if pod.profile.namespace == namespace and not pod.node
            },
        )

    def edit_tolerations(self, edit: SpecEdit, patch: SpecPatch, *, running: bool) -> None:
        """Changes the templates and the pods, which accept new tolerations. `running` includes running pods."""
        pods = self.pods | self.running if running else self.pods
        for workload in self.workloads.values():
            accepts = workload.accepts_new_placement(family_of(self.snapshot, workload))
            self._edit_workload(workload, edit, patch, pods, accepts=accepts)
        for pod in self._differing(pods, edit):
            before = self._edit_pod(pod, edit)
            if self._rolls(pod) and not pod.planned:
                self.replaced[pod.name] = pod
            elif not (pod.planned or pod.name in self.replaced):
                self.commands.append(kubectl.patch(pod.source, patch(before, "/spec")))

    def edit_claim_entries(self, edit: SpecEdit, patch: SpecPatch) -> None:
        """Changes `resourceClaims` in the templates. A real pod's are immutable, so it is replaced or left."""
        for workload in self.workloads.values():
            self._edit_workload(
                workload, edit, patch, self.pods, accepts=workload.template_change != "refused"
            )
        known = self.snapshot.store.of(api.ResourceClaim)
        for pod in self._differing(self.pods, edit):
            is_replaced = self._rolls(pod) or (
                controller_kind(pod).stable_names and pod.name not in self.alone
            )
            if pod.planned or is_replaced:
                self._edit_pod(pod, edit)
                self.replaced |= {} if pod.planned else {pod.name: pod}
            elif any(key not in known for key in pod.claims):
                self._edit_pod(pod, edit)
                self.notes.append(
                    f"A pod's claims are immutable: {pod.name} must be made anew to use the copy."
                )

    def _edit_workload(
        self, workload: Workload, edit: SpecEdit, patch: SpecPatch, pods: dict[str, Pod], *, accepts: bool
    ) -> None:
        family = family_of(self.snapshot, workload)
        specs = {f"{at}/spec": each.spec for at, each in self.current(workload).templates().items()}
        operations = [each for at, spec in specs.items() if edit(spec) != spec for each in patch(spec, at)]
        if operations and not accepts:
            immutable = f"The template of {title(workload)} is immutable"
            if workload.is_stored(family):
                own = [pod for pod in family.pods if pod.name in pods]
                if not own or any(pod.planned for pod in own):
                    raise InputError(
                        f"{immutable} once it has started, so Kubernetes would refuse this change. Delete it, "
                        "and apply a changed manifest."
                    )
                self.notes.append(
                    f"{immutable}, so only its present pods change. Later ones will be as before."
                )
                return
            self.notes.append(f"{immutable}: change its manifest before you create it.")
        elif operations:
            self.commands.append(kubectl.patch(workload, operations))
            if workload.template_change == "rolls" and not workload.paused:
                self.notes.append(
                    "The real command also rolls the running pods, which stay where they are here."
                )
                if any(pod.state == "running" for pod in family.pods):
                    self.rolling[full_name(workload)] = workload
            self.notes += rollout_notes(self.snapshot, workload, [p for p in family.pods if not p.planned])
        for member in map(self.current, (workload, *family.children)):
            if (new := member.with_pod_specs(edit)) != member:
                self.put(new)

    def _differing(self, pods: dict[str, Pod], edit: SpecEdit) -> list[Pod]:
        """Returns the pods that the edit changes, less those that are made afresh from a template."""
        given = self.snapshot.store.of(api.Pod)
        own = (pod for name, pod in pods.items() if name in self.alone or name in given)
        return [pod for pod in own if edit(spec := self.current(stored(self.snapshot, pod)).spec) != spec]

    def _edit_pod(self, pod: Pod, edit: SpecEdit) -> api.PodSpec:
        """Returns its spec before the edit."""
        source: api.Pod = self.current(stored(self.snapshot, pod))
        self.put(replace(source, spec=edit(source.spec)))
        if pod.planned and pod.name in self.alone:
            self.notes.append(
                "kubectl cannot change a replica that does not exist yet: name its workload instead."
            )
        return source.spec

    def _rolls(self, pod: Pod) -> bool:
        owners = filter(None, map(self.workloads.get, pod.owners))
        return any(each.rolls(pod) and not each.paused and full_name(each) in self.changed for each in owners)


def rollout_notes(snapshot: Snapshot, workload: Workload, existing: Sequence[Pod]) -> list[str]:
    """Returns the reasons why a patch of the workload's template would leave some of these pods as they are."""
    if not (workload.paused and existing):
        return list(workload.rollout_notes(existing))
    words = ("resume", kind_name(type(workload)), workload.metadata.name)
    resume = addressed(
        snapshot.store, kubectl.command("rollout", *words, flags=("-n", workload.metadata.namespace))
    )
    return [f"The {type(workload).__name__} is paused, so the patch replaces no pod until `{resume}`."]
