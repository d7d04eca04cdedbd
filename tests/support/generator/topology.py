"""Pod affinity, anti-affinity and spread."""

from tests.support.build import HOST, ZONE
from tests.support.generator.draft import RACK, expression
from tests.support.generator.nodes_and_pods import APPS

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def shape_running(draft, pod):
    if draft.has("anti-affinity", 0.3):
        _require(pod, "podAntiAffinity", [_term(draft, pod)])
    if draft.has("affinity", 0.15):
        _require(pod, "podAffinity", [_term(draft, pod)])


def shape_pending(draft, pod):
    for feature, field in (("affinity", "podAffinity"), ("anti-affinity", "podAntiAffinity")):
        if draft.has(feature, 0.5):
            _require(pod, field, [_term(draft, pod) for _ in range(draft.pick(1, 1, 1, 2))])
    if draft.has("spread", 0.75):
        keys = draft.some([ZONE, HOST, RACK], 1, draft.pick(1, 2))
        pod["spec"]["topologySpreadConstraints"] = [_spread(draft, pod, key) for key in keys]


def _require(pod, field, terms):
    pod["spec"].setdefault("affinity", {})[field] = {REQUIRED: terms}


def _pods_like(draft, pod, own_share):
    if draft.chance(0.03):
        return {}
    app = pod["metadata"]["labels"]["app"] if draft.chance(own_share) else draft.pick(*APPS)
    selector = {"matchLabels": {"app": app}}
    if draft.chance(0.25):
        wide = (expression("app", draft.pick("In", "NotIn"), *draft.some(APPS)), expression("app", "Exists"))
        selector = draft.pick({}, *({"matchExpressions": [one]} for one in wide * 2))
    return {"labelSelector": selector}


def _term(draft, pod):
    term = {"topologyKey": draft.pick(HOST, HOST, ZONE, ZONE, RACK)} | _pods_like(draft, pod, 0.4)
    if "labelSelector" in term and draft.chance(0.2):
        term[draft.pick("matchLabelKeys", "mismatchLabelKeys")] = [draft.pick("version", "version", "absent")]
    if draft.chance(0.3):
        other = draft.other_namespace()
        term |= draft.pick(
            {"namespaces": [other]},
            {"namespaces": ["default", other]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "ml"}}},
            {"namespaceSelector": {"matchLabels": {"team": "ml"}}, "namespaces": ["default"]},
            {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}},
        )
    return term


def _spread(draft, pod, key):
    constraint = {"maxSkew": draft.pick(1, 1, 1, 2), "topologyKey": key} | _pods_like(draft, pod, 0.8)
    if draft.chance(0.08):
        return constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
    constraint["whenUnsatisfiable"] = "DoNotSchedule"
    if draft.chance(0.25):
        constraint["minDomains"] = draft.pick(2, 3, 4)
    for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
        if draft.chance(0.4):
            constraint[policy] = draft.pick("Honor", "Ignore")
    if "labelSelector" in constraint and draft.chance(0.2):
        constraint["matchLabelKeys"] = [draft.pick("version", "version", "absent")]
    return constraint
