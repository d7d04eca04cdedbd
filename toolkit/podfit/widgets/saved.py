"""The file of scenarios: a baseline as a snapshot, and each what-if as the calls that make it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from podfit.cluster.cluster import Cluster, from_store, snapshot_of
from podfit.edits.changes import Call
from podfit.model.errors import InputError
from podfit.model.words import listed
from podfit.read.objects import read_text
from podfit.read.save import snapshot_json
from podfit.read.text import blaming, read_utf8
from podfit.widgets.history import Study, WhatIf

FORMAT = "podfit-scenarios"
VERSION = 1

# The edits that the explorer makes. `apply` is not one: its arguments are whole manifests, or paths to read.
_Method = Literal[
    "taint",
    "untaint",
    "taint_devices",
    "untaint_devices",
    "tolerate",
    "set_alternatives",
    "cordon",
    "uncordon",
    "drain",
    "remove_nodes",
    "add_nodes",
    "scale",
    "nominate",
    "bind",
]


class _Edit(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    method: _Method
    args: list[Any] = []
    options: dict[str, Any] = {}


class _Head(msgspec.Struct):
    format: Any = None
    version: Any = None


class _File(msgspec.Struct):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    sources: tuple[str, ...]
    edits: list[_Edit]
    """Of the what-if that was open."""
    scenarios: dict[str, list[_Edit]]
    baseline: msgspec.Raw


def encoded(study: Study) -> bytes:
    baseline = study.what_if.baseline
    store, sources = snapshot_of(baseline).store, snapshot_of(baseline).store.sources
    if baseline.changes:
        earlier = " ".join(change.sentence for change in baseline.changes)
        sources = (f"{listed(sources) or 'a cluster'} after edits ({earlier})",)
    scenarios = {name: _edits(what_if) for name, what_if in study.scenarios.items()}
    file = _File(
        FORMAT, VERSION, sources, _edits(study.what_if), scenarios, msgspec.Raw(snapshot_json(store))
    )
    return msgspec.json.encode(file) + b"\n"


def _edits(what_if: WhatIf) -> list[_Edit]:
    return [msgspec.convert(vars(call), _Edit) for call in what_if.calls]


def is_saved(path: str | os.PathLike[str]) -> bool:
    """Returns whether the file says that it has scenarios. It may still be damaged."""
    with suppress(InputError), blaming(None):
        return re.search(rf'"format"\s*:\s*"{FORMAT}"'.encode(), read_utf8(path)) is not None
    return False


def read_study(path: str | os.PathLike[str], onto: Cluster | None = None) -> Study:
    """Reads saved scenarios, and replays them on their own baseline or on the cluster `onto`."""
    with blaming(os.fspath(path)):
        file = _decoded(read_utf8(path)[:])
        if onto is None:
            onto = from_store(replace(read_text(bytes(file.baseline).decode()), sources=file.sources))
        start = WhatIf((onto,))
        return Study(
            _replayed(start, file.edits, "the what-if"),
            {
                name: _replayed(start, edits, f"the scenario {name!r}")
                for name, edits in file.scenarios.items()
            },
        )


def _decoded(data: bytes) -> _File:
    try:
        head = msgspec.json.decode(data, type=_Head)
        if head.format != FORMAT:
            raise InputError("is not a file of scenarios that the explorer saved.")
        if isinstance(head.version, int) and head.version > VERSION:
            raise InputError(
                f"has scenarios in format {head.version}, and this podfit reads {VERSION}. Upgrade podfit."
            )
        return msgspec.json.decode(data, type=_File)
    except msgspec.DecodeError as error:
        raise InputError(f"is damaged, or is not a file of scenarios: {error}.") from None


def _replayed(start: WhatIf, edits: Sequence[_Edit], what: str) -> WhatIf:
    try:
        return start.replayed([Call(edit.method, tuple(edit.args), edit.options) for edit in edits])
    except InputError as error:
        raise InputError(error.problem, obj=what) from None
