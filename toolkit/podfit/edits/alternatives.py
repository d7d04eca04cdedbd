"""Reordering and switching off the `firstAvailable` alternatives of a request."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from podfit.edits.arguments import texts
from podfit.edits.changes import Call, Edit
from podfit.edits.claim_edits import claims_used, edit_claim, edit_claims, edit_template, templates_used
from podfit.edits.targets import Targets
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.naming import title
from podfit.model.snapshot import Snapshot
from podfit.model.words import listed
from podfit.workloads.lookup import find, kind_spellings


def set_alternatives(snapshot: Snapshot, name: str, order: str | Iterable[str], request: str | None) -> Edit:
    given = texts(order, "alternative")
    if not isinstance(request, str | None):
        raise InputError(f"Give the request's name as text, not {request!r}.")
    source = _claim_or_template(snapshot, name)
    targets = Targets(snapshot) if source else Targets.of(snapshot, name)
    templates, claims = (
        _reach(snapshot, source) if source else (templates_used(targets), claims_used(targets))
    )
    specs = [each.spec.spec.devices for each in templates] + [each.spec.devices for each in claims]
    where = title(source) if source else targets.in_words
    chosen, names = _request_meant(specs, given, request, where)

    def edit(claim: api.DeviceClaim) -> api.DeviceClaim:
        return _reordered(claim, chosen, names)

    if source:
        for template in templates:
            edit_template(targets, template, edit)
        for claim in claims:
            edit_claim(targets, claim, edit, "reordered")
    else:
        edit_claims(targets, edit, "reordered")
    tries = f"only {names[0]}" if len(names) == 1 else ", then ".join(names)
    return targets.finish(
        f"Let the request {chosen} of {where} try {tries}.",
        Call("set_alternatives", (name, given), {"request": request} if request else {}),
        f"the request {chosen} of {where} tries {tries}",
    )


def _claim_or_template(snapshot: Snapshot, name: str) -> api.ResourceClaim | api.ResourceClaimTemplate | None:
    """Returns the claim or template of this name, or None if a pod or a workload has the name."""
    try:
        find(snapshot, name)
    except InputError:
        parts = str(name).split("/")
        for kind in (api.ResourceClaimTemplate, api.ResourceClaim):
            fits = len(parts) == 2 or (len(parts) == 3 and kind.__name__.lower() in kind_spellings(parts[1]))
            found = snapshot.store.of(kind).get(f"{parts[0]}/{parts[-1]}")
            if fits and isinstance(found, api.ResourceClaimTemplate | api.ResourceClaim):
                return found
        raise
    return None


def _reach(
    snapshot: Snapshot, source: api.ResourceClaim | api.ResourceClaimTemplate
) -> tuple[list[api.ResourceClaimTemplate], list[api.ResourceClaim]]:
    """Returns the objects to edit. With a template, they include the claims that it made for waiting pods."""
    if isinstance(source, api.ResourceClaim):
        return [], [snapshot.claims[source.key]]
    given = snapshot.store.of(api.ResourceClaim)
    made = []
    for pod in snapshot.waiting:
        for entry in pod.source.spec.resource_claims:
            if f"{pod.profile.namespace}/{entry.resource_claim_template_name}" == source.key:
                statuses = pod.source.status.resource_claim_statuses
                made += [
                    f"{pod.profile.namespace}/{s.resource_claim_name}"
                    for s in statuses
                    if s.name == entry.name
                ]
    return [source], [snapshot.claims[key] for key in made if key in given]


def _request_meant(
    specs: Sequence[api.DeviceClaim], given: Sequence[str], request: str | None, where: str
) -> tuple[str, list[str]]:
    """Returns the name of the request and those of its alternatives, given as `hopper` or `gpu/hopper`."""
    offers = [
        (each.name, {option.name for option in each.first_available})
        for spec in specs
        for each in spec.requests
        if each.first_available
    ]
    if not offers:
        raise InputError(f"There is no request with firstAvailable alternatives in {where}.")
    named = {text.rpartition("/")[0] for text in given if "/" in text} | ({request} if request else set())
    names = list(dict.fromkeys(text.rpartition("/")[2] for text in given))
    if len(named) > 1:
        raise InputError(f"Set the alternatives of one request at a time, not of {listed(sorted(named))}.")
    for each in named - {name for name, _ in offers}:
        raise InputError(
            f"No request {each!r} has alternatives.{suggestion(each, (name for name, _ in offers))}"
        )
    offers = [(name, options) for name, options in offers if not named or name in named]
    known = {option for _, options in offers for option in options}
    for each in names:
        if each not in known:
            raise InputError(f"There is no alternative {each!r} in {where}.{suggestion(each, known)}")
    fitting = sorted({name for name, options in offers if options.issuperset(names)})
    if len(fitting) != 1:
        requests = listed(fitting or sorted({name for name, _ in offers}), joiner="or")
        raise InputError(f"Give the alternatives of one request, and name it with request=: {requests}.")
    return fitting[0], names


def _reordered(claim: api.DeviceClaim, request: str, names: Sequence[str]) -> api.DeviceClaim:
    requests, gone = [], set()
    for each in claim.requests:
        options = {option.name: option for option in each.first_available}
        if each.name == request and options.keys() >= set(names):
            gone = {f"{request}/{name}" for name in options if name not in names}
            each = replace(each, first_available=tuple(options[name] for name in names))
        requests.append(each)
    # A constraint left with no requests would apply to all of them.
    constraints = tuple(
        replace(each, requests=tuple(name for name in each.requests if name not in gone))
        for each in claim.constraints
        if not (each.requests and gone.issuperset(each.requests))
    )
    return replace(claim, requests=tuple(requests), constraints=constraints)
