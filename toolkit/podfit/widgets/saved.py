"""The file of scenarios: a baseline as a snapshot, and each what-if as the calls that make it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from podfit.cluster.cluster import Cluster, from_store, snapshot_of
from podfit.edits.changes import Call
from podfit.model.errors import InputError
from podfit.model.words import listed
from podfit.read.objects import read_text
from podfit.read.save import snapshot_json
from podfit.read.text import blaming, read_utf8
from podfit.widgets.edits import PLAIN, RECIPES
from podfit.widgets.history import UNNAMED, Scenario, Study, WhatIf

FORMAT = "podfit-scenarios"
VERSION = 2
"""Version 2 only adds to version 1. A file that needs none of that says 1, so that an older podfit opens it."""

_Pods = str | list[str | dict[str, str]] | None
_NO_BASELINE = msgspec.Raw(b"null")


class _Edit(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    method: str
    args: list[Any] = []
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.method not in (*PLAIN, *RECIPES):
            raise ValueError(f"The explorer has no edit {self.method!r}")


class _Head(msgspec.Struct):
    format: Any = None
    version: Any = None


class _File(msgspec.Struct, omit_defaults=True, kw_only=True):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    sources: tuple[str, ...]
    edits: list[_Edit]
    """Of the what-if that was open."""
    scenarios: dict[str, list[_Edit]]
    pods: _Pods = None
    scenario_pods: dict[str, _Pods] = {}
    baseline: msgspec.Raw


def encoded(study: Study, *, has_baseline: bool = True) -> bytes:
    baseline, scenarios = study.what_if.baseline, study.scenarios.items()
    store, sources = snapshot_of(baseline).store, snapshot_of(baseline).store.sources
    if baseline.changes:
        earlier = " ".join(change.sentence for change in baseline.changes)
        sources = (f"{listed(sources) or 'a cluster'} after edits ({earlier})",)
    every: list[WhatIf | Scenario] = [study.what_if, *study.scenarios.values()]
    is_plain = all(each.pods is None and all(call.method in PLAIN for call in each.calls) for each in every)
    file = _File(
        format=FORMAT,
        version=1 if is_plain and has_baseline else VERSION,
        sources=sources,
        edits=_edits(study.what_if.calls),
        scenarios={name: _edits(each.calls) for name, each in scenarios},
        pods=_plain(study.what_if),
        scenario_pods={name: _plain(each) for name, each in scenarios if each.pods is not None},
        baseline=msgspec.Raw(snapshot_json(store)) if has_baseline else _NO_BASELINE,
    )
    return msgspec.json.encode(file) + b"\n"


def _edits(calls: Sequence[Call]) -> list[_Edit]:
    return [_Edit(call.method, list(call.args), dict(call.options)) for call in calls]


def _plain(what_if: WhatIf | Scenario) -> _Pods:
    if what_if.pods is None or isinstance(what_if.pods, str):
        return what_if.pods and str(what_if.pods)
    return [str(each) if isinstance(each, str) else dict(each) for each in what_if.pods]


def is_saved(path: str | os.PathLike[str]) -> bool:
    """Returns whether the file says that it has scenarios. It may still be damaged."""
    with suppress(InputError), blaming(None):
        return re.search(rf'"format"\s*:\s*"{FORMAT}"'.encode(), read_utf8(path)) is not None
    return False


def read_study(
    path: str | os.PathLike[str], onto: Cluster | None = None, present: Cluster | None = None
) -> Study:
    """Reads saved scenarios. It replays them on `onto`, or else their own baseline, or else the `present` one.

    A what-if that does not apply whole is not opened, and becomes a scenario that says why.
    """
    with blaming(os.fspath(path)):
        file = _decoded(read_utf8(path)[:])
        if onto is None and file.baseline != _NO_BASELINE:
            onto = from_store(replace(read_text(bytes(file.baseline).decode()), sources=file.sources))
        if (baseline := onto or present) is None:
            raise InputError("has scenarios but no cluster. Open the cluster first, and then this file.")
    own = _tried(baseline, file.edits, file.pods)
    kept = {
        name: _tried(baseline, each, file.scenario_pods.get(name)) for name, each in file.scenarios.items()
    }
    if not own.problems:
        return Study(own.what_if, kept)
    study = Study(WhatIf((baseline,)), kept)
    return study if any(map(own.is_like, kept.values())) else study.joined({UNNAMED: own})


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


def _tried(baseline: Cluster, edits: Sequence[_Edit], pods: _Pods) -> Scenario:
    return Scenario.tried(
        baseline, (Call(each.method, tuple(each.args), each.options) for each in edits), pods
    )
