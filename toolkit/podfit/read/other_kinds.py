"""The objects of kinds that podfit does not read. Those that could change an answer become caveats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.naming import api_group, is_custom
from podfit.model.words import listed, verb
from podfit.read.kinds import TypeMeta
from podfit.read.walk import mappings_in

_HISTORY = ("ControllerRevision", "Event", "PodMetrics")
_PODLESS_GROUPS = (
    *(".karpenter.sh", ".autoscaling.x-k8s.io", ".autoscaling.k8s.io", ".metrics.k8s.io"),
    *(".apiextensions.k8s.io", ".admissionregistration.k8s.io", ".gatekeeper.sh", ".kyverno.io"),
)
"""The kinds of these API groups speak of containers and requests to size nodes or to judge pods, and make none."""
_UNMODELLED_KINDS = {
    "CSIStorageCapacity": "podfit does not model storage capacity, so it assumes room for every new volume.",
    "Kustomization": "podfit does not run Kustomize, so no patch is applied. Give it the output of "
    "`kubectl kustomize`.",
}


class OtherKinds:
    """Collects the caveats. Among manifests that `are_applied`, any custom kind may be one that makes pods."""

    def __init__(self, *, are_applied: bool) -> None:
        self._are_applied = are_applied
        self._rest: dict[TypeMeta, None] = {}
        self._notes: dict[Caveat, None] = {}
        self._with_templates: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, data: Mapping[str, Any], own: TypeMeta, name: str) -> None:
        if own.kind == "Status" and data.get("status") == "Failure":
            raise InputError(f"the API server answered with an error: {str(data.get('message'))[:300]}")
        if own.kind == "HorizontalPodAutoscaler" and "status" not in data:
            text = "A HorizontalPodAutoscaler among the manifests may change a workload's replicas."
            self._notes[Caveat("pod-autoscaler", text)] = None
        elif own.kind in _UNMODELLED_KINDS:
            text = f"The input has a {own.kind}. {_UNMODELLED_KINDS[own.kind]}"
            self._notes[Caveat("unmodelled-kind", text)] = None
        elif _may_make_pods(own) and _pod_template_in(data) is not None:
            self._with_templates[own.kind][name or "(no name)"] = None
        elif self._are_applied:
            self._rest[own] = None

    def gaps(self, *, are_all: bool) -> Iterator[Caveat]:
        """Yields caveats on the objects left out. `are_all` says that the input has no kind that podfit reads."""
        yield from self._notes
        custom = [own.kind for own in self._rest if _may_make_pods(own) and is_custom(own.api_version)]
        if custom:
            text = f"podfit does not know what pods, if any, come of {listed(custom, most=8)}, and leaves those out."
            yield Caveat("unknown-kind-applied", text)
        elif are_all and self._rest:
            text = f"Scheduling does not read {listed(own.kind for own in self._rest)}, so applying it changes nothing."
            yield Caveat("nothing-applied", text, Weight.DETAIL)
        for kind, names in self._with_templates.items():
            yield Caveat(
                "unknown-kind",
                f"{kind} {listed(names)} {verb(len(names), 'has', 'have')} a pod template, but podfit does "
                "not know what that kind makes. Only pods that are in the input count.",
            )


def _may_make_pods(own: TypeMeta) -> bool:
    return own.kind not in _HISTORY and not f".{api_group(own.api_version)}".endswith(_PODLESS_GROUPS)


def _pod_template_in(data: Mapping[str, Any]) -> str | None:
    for path, inner in mappings_in(data, skipping=frozenset({"status", "managedFields"})):
        containers = inner.get("containers")
        if isinstance(containers, list | tuple) and any(isinstance(each, Mapping) for each in containers):
            return path
        if isinstance(inner.get("container"), Mapping) and "image" in inner["container"]:
            return path
        if path.endswith((".resources.requests", ".resources.limits")) and any(
            name in ("cpu", "memory") or "/" in str(name) for name in inner
        ):
            return path
    return None
