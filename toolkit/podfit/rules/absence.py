"""The words for an object that a pod needs and the input lacks."""

from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import listed


def absence(snapshot: Snapshot, kind: type[api.Object]) -> str:
    """Returns the predicate for a missing object. Input with none of its kind may just have left them out."""
    return "does not exist" if snapshot.store.of(kind) else "is not in the input"


def missing_claim(snapshot: Snapshot, pod: Pod, key: str) -> str:
    """Returns why the pod lacks the ResourceClaim `key`: for want of a template, or of the claim itself."""
    namespace, entries = pod.source.metadata.namespace, pod.source.spec.resource_claims
    templates = snapshot.store.of(api.ResourceClaimTemplate)
    wanted = (each.resource_claim_template_name for each in entries)
    lacking = [name for name in wanted if name and f"{namespace}/{name}" not in templates]
    named = (each.resource_claim_name for each in (*entries, *pod.source.status.resource_claim_statuses))
    if not lacking or key.partition("/")[2] in named:
        return f"the claim `{key}` {absence(snapshot, api.ResourceClaim)}"
    cause = (
        f"the ResourceClaimTemplate `{namespace}/{lacking[0]}` {absence(snapshot, api.ResourceClaimTemplate)}"
    )
    if others := sorted(f"`{each.key}`" for each in templates.values() if each.metadata.name == lacking[0]):
        cause += f" (a pod cannot use {listed(others, joiner='or')}, in another namespace)"
    return cause
