"""The patch that takes a live claim or claim template from one spec to another."""

import json
from collections.abc import Sequence

from podfit.edits import kubectl
from podfit.edits.replacing import Revision
from podfit.model import api

# The operations are gathered last first, so that no removal shifts the index of a later one.
_PRUNE_CONFIG = (
    '{{$ops := ""}}{{range $i, $c := DEVICES.config}}{{$own := ""}}{{$goes := $c.requests}}'
    "{{range $j, $r := $c.requests}}{{if eq $r DROPPED}}"
    '{{$own = printf `,{"op":"remove","path":"PATH/config/%d/requests/%d"}%s` $i $j $own}}'
    "{{else}}{{$goes = false}}{{end}}{{end}}"
    '{{if $goes}}{{$own = printf `,{"op":"remove","path":"PATH/config/%d"}` $i}}{{end}}'
    "{{$ops = print $own $ops}}{{end}}{{$ops}}"
)


def claim_revision(
    obj: api.ResourceClaim | api.ResourceClaimTemplate, before: api.DeviceClaim, after: api.DeviceClaim
) -> Revision:
    """Returns the changes of tolerations and of alternatives, which keep every field that podfit does not read."""
    at = "/spec/devices" if isinstance(obj, api.ResourceClaim) else "/spec/spec/devices"
    exactly = "" if obj.api_version.endswith("/v1beta1") else "/exactly"
    operations: kubectl.JsonPatch = []
    dropped: list[str] = []
    for index, (old, new) in enumerate(zip(before.requests, after.requests, strict=True)):
        if new == old:
            continue
        request = f"{at}/requests/{index}"
        operations.append(kubectl.expect(f"{request}/name", old.name))
        if old.exactly and new.exactly:
            operations += _tolerations(f"{request}{exactly}", old.exactly, new.exactly)
        else:
            operations += _alternatives(f"{request}/firstAvailable", old.first_available, new.first_available)
            kept = {each.name for each in new.first_available}
            dropped += [f"{old.name}/{each.name}" for each in old.first_available if each.name not in kept]
    if after.constraints != before.constraints:
        operations.append({"op": "add", "path": f"{at}/constraints", "value": after.constraints})
    return Revision(operations, _config_pruning(at, dropped) if dropped else "")


def _tolerations(at: str, old: api.DeviceNeed, new: api.DeviceNeed) -> kubectl.JsonPatch:
    return kubectl.appended(f"{at}/tolerations", old.tolerations, new.tolerations[len(old.tolerations) :])


def _alternatives(at: str, old: Sequence[api.SubRequest], new: Sequence[api.SubRequest]) -> kubectl.JsonPatch:
    known = {each.name: each for each in old}
    order = list(known)
    operations = [kubectl.expect(f"{at}/{index}/name", name) for index, name in enumerate(order)]
    for place, each in enumerate(new):
        if (index := order.index(each.name)) != place:
            operations.append({"op": "move", "from": f"{at}/{index}", "path": f"{at}/{place}"})
            order.insert(place, order.pop(index))
        operations += _tolerations(f"{at}/{place}", known[each.name], each)
    return operations + [{"op": "remove", "path": f"{at}/{len(new)}"}] * (len(old) - len(new))


def _config_pruning(at: str, dropped: Sequence[str]) -> str:
    """Returns a Go template that takes the dropped alternatives out of the live object's `config`.

    podfit does not read that field, since a driver's parameters may be secret. An entry that names nothing
    else goes too, because one with no requests would apply to all of them.
    """
    template = _PRUNE_CONFIG.replace("DEVICES", at.replace("/", ".")).replace("PATH", at)
    return template.replace("DROPPED", " ".join(map(json.dumps, dropped)))
