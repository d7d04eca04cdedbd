"""What the API server adds to a pod, and why it would refuse one."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from podfit.model import api
from podfit.model.store import Store
from podfit.workloads.claims import is_manifest
from podfit.workloads.limit_ranges import breach, claim_breach, with_defaults
from podfit.workloads.templates import annotated

ADMISSION_KINDS = (api.PriorityClass, api.RuntimeClass, api.LimitRange)
SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_SUCCESSOR_MARK = "podfit/successor"
_USUAL_POLICY = "PreemptLowerPriority"
_DEFAULT_TOLERATIONS = tuple(
    api.Toleration(f"node.kubernetes.io/{key}", "Exists", "", "NoExecute", 300)
    for key in ("not-ready", "unreachable")
)


def as_successor(pod: api.Pod) -> api.Pod:
    """Marks the pod as standing for its successor, which the API server has yet to admit."""
    return annotated(pod, {_SUCCESSOR_MARK: "true"})


def is_successor(pod: api.Pod) -> bool:
    return _SUCCESSOR_MARK in pod.metadata.annotations


def _is_admitted(pod: api.Pod) -> bool:
    return bool(pod.metadata.uid) and not is_successor(pod)


class Admission:
    """The admission plugins of one cluster. Admitting a pod twice changes nothing more."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._classes = store.of(api.PriorityClass)
        self._class_names = {"", *SYSTEM_PRIORITIES, *self._classes}
        defaults = [each for each in self._classes.values() if each.global_default]
        self._default_class = min(defaults, key=lambda each: each.value, default=None)
        self._limits: dict[str, list[tuple[str, api.LimitRangeItem]]] = defaultdict(list)
        for key, limits in sorted(store.of(api.LimitRange).items()):
            self._limits[limits.metadata.namespace] += [(key, item) for item in limits.spec.limits]

    def admit(self, pod: api.Pod) -> api.Pod:
        if _is_admitted(pod) and pod.spec.priority is not None:
            return pod
        # A contradiction is left in place for `refusal` to find.
        spec = pod.spec if self._contradiction(pod) else replace(pod.spec, **self._priority(pod.spec))
        spec = self._with_runtime(spec)
        for _, item in () if _is_admitted(pod) else self._limits.get(pod.metadata.namespace, ()):
            spec = with_defaults(spec, item)
        if not pod.metadata.uid:
            spec = _with_default_tolerations(spec)
        return replace(pod, spec=spec)

    def refusal(self, pod: api.Pod) -> str:
        """Returns why the API server would not create this admitted pod, or an empty string."""
        if _is_admitted(pod):
            return ""
        if contradiction := self._contradiction(pod):
            return contradiction
        spec = pod.spec
        is_deleted = is_successor(pod) and spec.priority_class_name not in self._class_names
        # An input with no PriorityClass at all has more likely left them out.
        if (spec.priority is None or is_deleted) and self._classes:
            return f"PriorityClass {spec.priority_class_name} does not exist"
        for key, item in self._limits.get(pod.metadata.namespace, ()):
            if reason := breach(spec, item):
                return f"LimitRange {key} {reason}"
        runtimes = self._store.of(api.RuntimeClass)
        runtime = runtimes.get(spec.runtime_class_name or "")
        if runtimes and not runtime and spec.runtime_class_name not in self._runtimes_in_use:
            return f"RuntimeClass {spec.runtime_class_name} does not exist"
        if runtime and not runtime.scheduling.node_selector.items() <= spec.node_selector.items():
            return f"its nodeSelector contradicts that of RuntimeClass {runtime.key}"
        return ""

    def claim_refusal(self, claim: api.PersistentVolumeClaim) -> str:
        """Returns why the API server would not create this volume claim, or an empty string."""
        if is_manifest(claim):
            for key, item in self._limits.get(claim.metadata.namespace, ()):
                if reason := claim_breach(claim, item):
                    return f"LimitRange {key} {reason}"
        return ""

    def _contradiction(self, pod: api.Pod) -> str:
        """Returns how a new pod's own `priority` or `preemptionPolicy` differs from what its class gives."""
        spec, name = pod.spec, pod.spec.priority_class_name
        if pod.metadata.uid or pod.status.phase or spec.node_name:
            return ""
        # A bare priority on an ownerless pod is taken as given: that is how tables and sketches state one.
        if not (name or pod.metadata.controller):
            return ""
        if known := (self._classes.get(name) if name else self._default_class):
            giver, value, policy = f"PriorityClass {known.key}", known.value, known.preemption_policy
        elif name in SYSTEM_PRIORITIES:
            giver, value, policy = f"PriorityClass {name}", SYSTEM_PRIORITIES[name], None
        elif name:
            return f"PriorityClass {name} does not exist" if self._classes and name not in self._peers else ""
        else:
            giver, value, policy = "having no PriorityClass", 0, None
        for field, own, given in (
            ("priority", spec.priority, value),
            ("preemptionPolicy", spec.preemption_policy, policy or _USUAL_POLICY),
        ):
            if own not in (None, given):
                return f"it sets {field} to {own}, but {giver} gives {given}"
        return ""

    def _priority(self, spec: api.PodSpec) -> dict[str, Any]:
        name = spec.priority_class_name
        known = self._classes.get(name) if name else self._default_class
        is_named = name in self._classes or name in SYSTEM_PRIORITIES
        if not is_named and spec.priority not in (None, known and known.value):
            return {}
        if known:
            return {
                "priority": known.value,
                "priority_class_name": known.key,
                "preemption_policy": spec.preemption_policy or known.preemption_policy,
            }
        if name in SYSTEM_PRIORITIES:
            return {"priority": SYSTEM_PRIORITIES[name]}
        if not name:
            return {"priority": 0}
        if peer := self._peers.get(name):
            return {"priority": peer.priority, "preemption_policy": peer.preemption_policy}
        return {}

    @cached_property
    def _peers(self) -> dict[str, api.PodSpec]:
        """Admitted pods show the value of a PriorityClass that the input lacks."""
        specs = (pod.spec for pod in self._store.of(api.Pod).values())
        return {spec.priority_class_name: spec for spec in specs if spec.priority is not None}

    @cached_property
    def _runtimes_in_use(self) -> set[str | None]:
        """Admitted pods show that a RuntimeClass exists, though the input lacks it."""
        admitted = (pod for pod in self._store.of(api.Pod).values() if pod.metadata.uid)
        return {None, "", *(pod.spec.runtime_class_name for pod in admitted)}

    def _with_runtime(self, spec: api.PodSpec) -> api.PodSpec:
        runtime = self._store.of(api.RuntimeClass).get(spec.runtime_class_name or "")
        if runtime is None:
            return spec
        return replace(
            spec,
            overhead=spec.overhead or runtime.overhead.pod_fixed,
            node_selector=runtime.scheduling.node_selector | spec.node_selector,
            tolerations=tuple(dict.fromkeys(spec.tolerations + runtime.scheduling.tolerations)),
        )


def _with_default_tolerations(spec: api.PodSpec) -> api.PodSpec:
    added = tuple(
        default
        for default in _DEFAULT_TOLERATIONS
        if not any(
            own.key in ("", default.key) and own.effect in ("", "NoExecute") for own in spec.tolerations
        )
    )
    return replace(spec, tolerations=spec.tolerations + added)
