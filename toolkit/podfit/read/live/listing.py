"""The objects of every kind that podfit reads, listed from an API server page by page."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec
from tqdm.auto import tqdm

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat, missing_kinds
from podfit.model.clock import OutOfTimeError, time_limit
from podfit.model.errors import InputError
from podfit.model.naming import api_group
from podfit.model.store import Origin, Store
from podfit.read import kinds
from podfit.read.kinds import TypeMeta
from podfit.read.live.connection import Connection, StatusError
from podfit.read.live.kubeconfig import find_target
from podfit.read.reader import Reader
from podfit.read.text import blaming

PAGE_SIZE = 500
_ATTEMPTS = 4
_FORBIDDEN = "The cluster forbade listing {}, so podfit answers as if there were none."
_UNSERVED = "The cluster does not serve {} in a version that podfit reads, so it counts none."


class _ListMeta(msgspec.Struct):
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_Version]


class _Resource(msgspec.Struct):
    name: str


class _Resources(msgspec.Struct):
    resources: list[_Resource]


class _Groups(msgspec.Struct):
    groups: list[_Group]


def read_cluster(
    *, kubeconfig: str | os.PathLike[str] | None, context: str | None, timeout: float, progress: bool
) -> Store:
    with time_limit(timeout):
        target = find_target(kubeconfig, context)
        with (
            blaming(target.description),
            closing(Connection(target)) as connection,
            tqdm(unit=" objects", leave=False, disable=not progress) as bar,
        ):
            lister = _Lister(connection, bar)
            try:
                reader = lister.read()
            except OutOfTimeError:
                raise InputError(
                    f"{connection.host} did not finish sending its {lister.now_reading} within {timeout:g} s. "
                    "Allow more time with timeout."
                ) from None
            named = None if kubeconfig is None else str(Path(kubeconfig).expanduser().absolute())
            reader.origins.append(Origin(target.context, named, lister.api_versions))
            return reader.store([target.description])


class _Lister:
    def __init__(self, connection: Connection, bar: "tqdm[Any]") -> None:
        self.now_reading = "API versions"
        self.api_versions: dict[str, str] = {}
        self._connection = connection
        self._bar = bar
        self._absent: dict[str, list[str]] = defaultdict(list)
        self._reader = Reader(served=True)

    def read(self) -> Reader:
        try:
            groups = self._connection.get("/apis/", _Groups).groups
            served = {"v1", *(version.group_version for group in groups for version in group.versions)}
            refused = [kind for kind in kinds.plurals() if not self._read_kind(kind, served)]
        except StatusError as error:
            raise InputError(self._refusal(error)) from None
        if api.Node in refused and api.Pod in refused:
            raise InputError(
                "its user may list neither nodes nor pods. docs/input.md has the role that it needs."
            )
        for text, plurals in self._absent.items():
            self._reader.gaps += [Caveat("missing-pods", text.format("pods"))] * ("pods" in plurals)
            others = [plural for plural in dict.fromkeys(plurals) if plural != "pods"]
            self._reader.gaps += [missing_kinds(text, others)] if others else []
        return self._reader

    def _read_kind(self, kind: type[api.Object], served: set[str]) -> bool:
        """Lists one kind in the newest version that is served. Returns False if the user may not list it."""
        self.now_reading = plural = kinds.plurals()[kind]
        self._bar.set_description_str(plural)
        group = api_group(kind.default_api_version)
        name = f"{kind.__name__}.{group}" if getattr(kind, "shares_name", False) else kind.__name__
        for version in kinds.versions_of(kind):
            if (api_version := f"{group}/{version}".lstrip("/")) not in served:
                continue
            try:
                if not (kinds.is_built_in(kind) or plural in self._resources(api_version)):
                    continue
                self._read_list(f"/{'apis' if group else 'api'}/{api_version}/{plural}", kind, api_version)
            except StatusError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    continue
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                self._absent[_FORBIDDEN].append(plural)
                self.api_versions.setdefault(name, api_version)
                return False
            self.api_versions.setdefault(name, api_version)
            return True
        versions = (each for each in sorted(served) if api_group(each) == group)
        if kinds.is_built_in(kind) or any(plural in self._resources(each) for each in versions):
            self._absent[_UNSERVED].append(plural)
        return True

    @cached_method
    def _resources(self, api_version: str) -> set[str]:
        """Returns what a version of an API group has. Projects share groups, so a group does not show a kind."""
        return {each.name for each in self._connection.get(f"/apis/{api_version}", _Resources).resources}

    def _add_custom(self, items: list[msgspec.Raw], own: TypeMeta) -> None:
        """Adds custom objects. A server may accept one with an invalid template, which must not stop the reading."""
        for item in items:
            try:
                self._reader.add_items([item], own)
            except InputError as error:
                self._reader.gaps.append(Caveat("malformed-object", f"podfit left out an object. {error}"))

    def _read_list(self, path: str, kind: type[api.Object], api_version: str) -> None:
        before = len(self._reader.objects)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                for items in self._pages(path):
                    add = self._reader.add_items if kinds.is_built_in(kind) else self._add_custom
                    add(items, TypeMeta(kind.__name__, api_version))
                    self._bar.update(len(items))
            except StatusError as error:
                # Pages of two different lists do not make a consistent one.
                del self._reader.objects[before:]
                if error.status != HTTPStatus.GONE or attempt == _ATTEMPTS:
                    raise
            else:
                return

    def _pages(self, path: str) -> Iterator[list[msgspec.Raw]]:
        position: dict[str, str] = {}
        while True:
            page = self._connection.get(path, _Page, {"limit": PAGE_SIZE, **position})
            yield page.items or []
            if not page.metadata.token:
                return
            position = {"continue": page.metadata.token}

    def _refusal(self, error: StatusError) -> str:
        host = self._connection.host
        if error.status == HTTPStatus.UNAUTHORIZED:
            return f"{host} does not accept its credentials. Log in again, and try `kubectl get nodes`."
        busy = f" It is busy, and says to try again in {error.retry_after:g} s." if error.retry_after else ""
        detail = str(error).rstrip(".")
        return f"{host} answered {error.status} when asked for its {self.now_reading}: {detail}.{busy}"
