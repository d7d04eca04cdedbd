"""Changing the claims and claim templates of some workloads and pods. The spec of each is immutable."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from podfit.edits import kubectl, replacing
from podfit.edits.claim_patches import claim_revision
from podfit.edits.displace import own_claims, stored
from podfit.edits.targets import Targets
from podfit.model import api
from podfit.model.naming import full_name, unused
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.family import family_of
from podfit.workloads.kinds import workloads_of

ClaimEdit = Callable[[api.DeviceClaim], api.DeviceClaim]
AnyClaim = api.ResourceClaim | api.ResourceClaimTemplate

_IMMUTABLE = "The spec of a claim or a claim template is immutable, so the command replaces the object."
_LONGEST_STEM = 230


def templates_used(targets: Targets) -> list[api.ResourceClaimTemplate]:
    known = targets.snapshot.store.of(api.ResourceClaimTemplate)
    keys = {f"{namespace}/{entry.resource_claim_template_name}" for namespace, entry in _entries(targets)}
    return [known[key] for key in sorted(keys) if key in known]


def claims_used(targets: Targets) -> list[api.ResourceClaim]:
    """Returns the claims that exist, and not those that a template has yet to make."""
    snapshot = targets.snapshot
    keys = {key for pod in targets.pods.values() for key in pod.claims}
    keys |= {f"{namespace}/{entry.resource_claim_name}" for namespace, entry in _entries(targets)}
    return [snapshot.claims[key] for key in sorted(keys) if key in snapshot.store.of(api.ResourceClaim)]


def _entries(targets: Targets) -> Iterator[tuple[str, api.PodClaim]]:
    for workload in targets.workloads.values():
        for template in workload.templates().values():
            yield from ((workload.metadata.namespace, each) for each in template.spec.resource_claims)
    for pod in targets.pods.values():
        if pod.node is None:
            yield from ((pod.profile.namespace, each) for each in pod.source.spec.resource_claims)


def edit_claims(targets: Targets, edit: ClaimEdit, suffix: str) -> None:
    """Changes all that the targets use. An object that needs a new name gets one that ends in `suffix`."""
    for template in templates_used(targets):
        if template.metadata.controller or _is_shared(targets, template):
            _copy_template(targets, template, edit, suffix)
        else:
            edit_template(targets, template, edit)
    for claim in claims_used(targets):
        edit_claim(targets, claim, edit, suffix)


def edit_template(targets: Targets, template: api.ResourceClaimTemplate, edit: ClaimEdit) -> None:
    before, after = template.spec.spec.devices, edit(template.spec.spec.devices)
    if after != before:
        targets.put(replace(template, spec=api.ResourceClaimTemplateSpec(api.ResourceClaimSpec(after))))
        _replace(targets, template, replacing.recreate(template, claim_revision(template, before, after)))


def edit_claim(targets: Targets, claim: api.ResourceClaim, edit: ClaimEdit, suffix: str) -> None:
    before, after = claim.spec.devices, edit(claim.spec.devices)
    if after == before:
        return
    if claim.status.allocation:
        targets.notes.append(f"The claim {claim.key} has its devices already, and stays as it is.")
        return
    new, pod = replace(claim, spec=api.ResourceClaimSpec(after)), _made_for(targets.snapshot, claim)
    if any(claim.key in own_claims(each) for each in targets.replaced.values()) or (pod and pod.planned):
        targets.put(new)
    elif pod:
        # Were the claim deleted first, the controller would at once make another from the pod's own template.
        # It adopts instead a claim that the pod owns already.
        name = _free_name(targets, claim, suffix)
        targets.put(replace(new, metadata=replace(claim.metadata, name=name)))
        targets.dropped.append(claim)
        targets.put(_with_claim(targets.current(stored(targets.snapshot, pod)), claim.metadata.name, name))
        _replace(targets, claim, replacing.succeed(claim, claim_revision(claim, before, after), name))
    else:
        targets.put(new)
        _replace(targets, claim, replacing.recreate(claim, claim_revision(claim, before, after)))
        targets.notes += _controller_notes(claim)


def _replace(targets: Targets, obj: AnyClaim, command: str) -> None:
    targets.commands.append(command)
    targets.notes += [_IMMUTABLE, *replacing.quota_notes(targets.snapshot.store, obj)]
    targets.notes += _controller_notes(obj) if isinstance(obj, api.ResourceClaimTemplate) else ()


def _controller_notes(obj: AnyClaim) -> Iterator[str]:
    if owner := obj.metadata.controller:
        yield f"The {owner.kind} {owner.name} controls {obj.key}, and may put it back as it was."


def _made_for(snapshot: Snapshot, claim: api.ResourceClaim) -> Pod | None:
    """Returns the pod for which the claim was made from a template, if it was."""
    owner = claim.metadata.controller
    pod = (
        snapshot.pods.get(f"{claim.metadata.namespace}/{owner.name}")
        if owner and owner.kind == "Pod"
        else None
    )
    return pod if pod and claim.key in own_claims(pod) else None


def _with_claim(pod: api.Pod, old: str, new: str) -> api.Pod:
    statuses = tuple(
        replace(each, resource_claim_name=new) if each.resource_claim_name == old else each
        for each in pod.status.resource_claim_statuses
    )
    return replace(pod, status=replace(pod.status, resource_claim_statuses=statuses))


def _copy_template(
    targets: Targets, template: api.ResourceClaimTemplate, edit: ClaimEdit, suffix: str
) -> None:
    """Points the targets at a changed copy, and leaves the template to its other users."""
    before, after = template.spec.spec.devices, edit(template.spec.spec.devices)
    if after == before:
        return
    name, namespace = _free_name(targets, template, suffix), template.metadata.namespace

    def repointed(spec: api.PodSpec) -> api.PodSpec:
        entries = tuple(
            replace(each, resource_claim_template_name=name)
            if each.resource_claim_template_name == template.metadata.name
            else each
            for each in spec.resource_claims
        )
        return replace(spec, resource_claims=entries)

    def patch(spec: api.PodSpec, at: str) -> kubectl.JsonPatch:
        operations: kubectl.JsonPatch = []
        for index, each in enumerate(spec.resource_claims):
            if each.resource_claim_template_name == template.metadata.name:
                path = f"{at}/resourceClaims/{index}/resourceClaimTemplateName"
                operations += [kubectl.expect(path, template.metadata.name)]
                operations += [{"op": "replace", "path": path, "value": name}]
        return operations

    earlier, place = dict(targets.changed), len(targets.commands)
    targets.within(namespace).edit_claim_entries(repointed, patch)
    if targets.changed != earlier:
        spec = api.ResourceClaimTemplateSpec(api.ResourceClaimSpec(after))
        targets.put(replace(template, metadata=api.Metadata(name, namespace), spec=spec))
        targets.commands.insert(
            place, replacing.duplicate(template, claim_revision(template, before, after), name)
        )
        targets.notes.append(f"Others use the template {template.key} too, so {name} is a copy.")


def _is_shared(targets: Targets, template: api.ResourceClaimTemplate) -> bool:
    snapshot = targets.snapshot
    ours = {
        full_name(each) for w in targets.workloads.values() for each in (w, *family_of(snapshot, w).children)
    }
    others = [
        (workload.metadata.namespace, each.spec)
        for workload in workloads_of(snapshot.store)
        if full_name(workload) not in ours
        for each in workload.templates().values()
    ]
    others += [
        (pod.profile.namespace, pod.source.spec)
        for pod in snapshot.pods.values()
        if pod.claims
        and pod.state != "ended"
        and pod.name not in targets.pods
        and ours.isdisjoint(pod.owners)
    ]
    return any(
        f"{namespace}/{entry.resource_claim_template_name}" == template.key
        for namespace, spec in others
        for entry in spec.resource_claims
    )


def _free_name(targets: Targets, obj: AnyClaim, suffix: str) -> str:
    stem = re.sub(rf"-{suffix}(-\d+)?$", "", obj.metadata.name)[:_LONGEST_STEM].rstrip(".")
    return unused(
        f"{obj.metadata.namespace}/{stem}-{suffix}", targets.snapshot.store.of(type(obj))
    ).partition("/")[2]
