"""The objects of one cluster, by kind and name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from podfit.model import api
from podfit.model.caveats import Caveat

Kind = TypeVar("Kind", bound=api.Object)


@dataclass(frozen=True)
class Origin:
    """The live cluster that the objects were read from, so that a command can address the same one."""

    context: str | None = None
    """The kubeconfig's context, or None where a pod's service account was used."""
    kubeconfig: str | None = None
    """The kubeconfig's absolute path, if the user named one. A snapshot does not keep it."""
    api_versions: Mapping[str, str] = field(default_factory=dict)
    """The `apiVersion` of each kind that the server serves, by its name, and its group if that is shared."""


@dataclass(frozen=True, eq=False)
class Store:
    """A store is immutable. A changed store shares the tables of the kinds that did not change."""

    tables: Mapping[type[api.Object], Mapping[str, api.Object]] = field(default_factory=dict)
    gaps: tuple[Caveat, ...] = ()
    """What the input lacks or podfit does not read, as caveats."""
    sources: tuple[str, ...] = ()
    """Where the objects came from, for reports."""
    origin: Origin | None = None
    """Set by a live read, and by a snapshot of one."""

    def of(self, kind: type[Kind]) -> Mapping[str, Kind]:
        """Returns the objects of one kind, by `Object.key`."""
        return cast("Mapping[str, Kind]", self.tables.get(kind, _NONE))

    def __iter__(self) -> Iterator[api.Object]:
        for table in self.tables.values():
            yield from table.values()

    def put(self, objects: Iterable[api.Object]) -> "Store":
        """Returns the store with these objects, each in place of one of the same kind and name."""
        changed: dict[type[api.Object], dict[str, api.Object]] = {}
        for obj in objects:
            self._editable(changed, type(obj))[obj.key] = obj
        return replace(self, tables={**self.tables, **changed})

    def drop(self, objects: Iterable[api.Object]) -> "Store":
        changed: dict[type[api.Object], dict[str, api.Object]] = {}
        for obj in objects:
            self._editable(changed, type(obj)).pop(obj.key, None)
        return replace(self, tables={**self.tables, **changed})

    def _editable(
        self, changed: dict[type[api.Object], dict[str, api.Object]], kind: type[api.Object]
    ) -> dict[str, api.Object]:
        if kind not in changed:
            changed[kind] = dict(self.of(kind))
        return changed[kind]


_NONE: Mapping[str, api.Object] = {}
