"""A digest stands for the parts of a pod template that podfit does not keep, so that any change to them shows.

It is taken over all those parts at once, and is as short as Kubernetes' own `pod-template-hash`. So it cannot be
used to test a guess at one value without knowing all the others.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from podfit.model.errors import InputError
from podfit.model.quantity import millis
from podfit.read import limits
from podfit.workloads.adapter import Workload
from podfit.workloads.templates import digests_of, with_digests

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_KEPT_WHOLE = ("affinity", "nodeSelector", "resourceClaims", "tolerations", "topologySpreadConstraints")
"""These fields are compared as they are, since edits change them."""

_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_DEFAULTS: Mapping[str, Mapping[str, object]] = {
    "spec": {
        "restartPolicy": "Always",
        "terminationGracePeriodSeconds": 30,
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "volumeMode": "Filesystem",
    },
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE | {"initialDelaySeconds": 0}),
    **dict.fromkeys(("secret", "configMap", "downwardAPI", "projected"), {"defaultMode": 0o644}),  # noqa: RUF024
    "ports": {"protocol": "TCP", "hostPort": 0},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": 0},
    "fileKeyRef": {"optional": False},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "volumes": {"emptyDir": {}},
}
"""What the API server fills in, by the field that holds it."""
_DROPPED_IF_FALSE = ("hostNetwork", "hostPID", "hostIPC", "readOnly", "stdin", "stdinOnce", "tty")
_MAPS = ("annotations", "labels", "limits", "requests", "overhead", "matchLabels", "volumeAttributes")
_DROPPED_IF_EMPTY = (*_MAPS, "metadata", "resources")


def digested(workload: Workload, source: Mapping[str, Any] | msgspec.Raw | memoryview) -> Workload:
    """Returns the workload with digests in its templates. `source` is the object as it was written."""
    is_history = workload.size == 0 and workload.metadata.controller
    if is_history:
        return workload
    data = source if isinstance(source, Mapping) else msgspec.json.decode(source)
    applied, templates = _last_applied(data), {}
    for pointer, template in workload.templates().items():
        if not digests_of(template):
            templates[pointer] = with_digests(template, _digests(_at(data, pointer), _at(applied, pointer)))
    return workload.with_templates(templates)


def _digests(written: Any, applied: Any) -> list[str]:
    """Returns the template's own digest, and then those of the manifests that `kubectl apply` merges into it."""
    own = _canonical(written)
    annotations = {key: value for key, value in own["annotations"].items() if key != _RESTARTED}
    forms = [own, own | {"annotations": annotations}]
    if applied and _holds(own, earlier := _canonical(applied)):
        forms.append(earlier)
    texts = (msgspec.json.encode(form, order="sorted") for form in forms)
    return list(dict.fromkeys(hashlib.blake2b(text, digest_size=4).hexdigest() for text in texts))


def _last_applied(data: Mapping[str, Any]) -> Any:
    text = _at(data, "/metadata/annotations").get(_LAST_APPLIED)
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text) if isinstance(text, str) else None
    return None


def _at(data: Any, pointer: str) -> Mapping[str, Any]:
    for step in pointer.split("/")[1:]:
        entries = {str(n): each for n, each in enumerate(data)} if isinstance(data, list | tuple) else data
        data = (
            entries.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(entries, Mapping) else None
        )
    return data if isinstance(data, Mapping) else {}


def _canonical(template: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the same value for a manifest's template and for what the API server stores of it."""
    spec = {name: value for name, value in _at(template, "/spec").items() if name not in _KEPT_WHOLE}
    alias = spec.pop("serviceAccount", None)
    spec["serviceAccountName"] = spec.get("serviceAccountName") or alias
    annotations = _plain(_at(template, "/metadata/annotations"), "annotations")
    return {"annotations": annotations, "spec": _plain(spec, "spec")}


def _plain(value: Any, field: str, depth: int = 0) -> Any:
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, list | tuple):
        return [_plain(each, field, depth + 1) for each in value]
    if not isinstance(value, Mapping):
        return _amount(value) if field in ("sizeLimit", "divisor") else _scalar(value)
    if field in _MAPS:
        spelt = _amount if field in ("limits", "requests", "overhead") else lambda each: str(each or "")
        return {str(key): spelt(each) for key, each in value.items()}
    defaults = dict(_DEFAULTS.get(field, {}))
    for image, policy in (("image", "imagePullPolicy"), ("reference", "pullPolicy")):
        if isinstance(name := value.get(image), str):
            defaults[policy] = _pull_policy(name)
    entries = ((str(key), _plain(each, key, depth + 1)) for key, each in value.items())
    return {key: each for key, each in entries if each != defaults.get(key) and not _is_unset(key, each)}


def _is_unset(field: str, value: object) -> bool:
    return value in (None, "", []) or (not value and field in (*_DROPPED_IF_FALSE, *_DROPPED_IF_EMPTY))


def _scalar(value: Any) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) in (str, int, bool, type(None)) else str(value)


def _amount(value: Any) -> object:
    with suppress(InputError):
        if isinstance(value, str | int | float):
            return str(millis(value) or "") or 0
    return _scalar(value)


def _pull_policy(image: str) -> str:
    name, is_pinned, _ = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or is_pinned) else "IfNotPresent"


def _holds(live: Any, applied: Any) -> bool:
    """Says whether the live value has all that was applied. Others may have added fields and named entries."""
    if isinstance(live, dict) and isinstance(applied, dict):
        return all(key in live and _holds(live[key], each) for key, each in applied.items())
    if (
        isinstance(live, list)
        and isinstance(applied, list)
        and all("name" in _at(each, "") for each in applied)
    ):
        return all(any(_holds(own, each) for own in live) for each in applied)
    return bool(live == applied)
