"""Snapshots: the format in which podfit saves a cluster."""

import gzip
import os
from typing import Any

import msgspec

from podfit.model import api
from podfit.model.caveats import UNCODED, Caveat, Weight, concerning, kinds_of, weight_of
from podfit.model.errors import InputError
from podfit.model.store import Origin, Store
from podfit.read.v1beta1 import V1BETA1, to_v1beta1
from podfit.read.writing import write_atomically

FORMAT = 1


class _Code(msgspec.Struct, omit_defaults=True):
    """What a caveat has beside its text."""

    code: str
    weight: Weight = Weight.ALL_CLEAR
    kinds: tuple[str, ...] = ()


class Saved(msgspec.Struct):
    """What a snapshot holds beside its objects, under the key `podfit`."""

    format: int
    caveats: tuple[str, ...] = ()
    context: str | msgspec.UnsetType | None = msgspec.UNSET
    api_versions: dict[str, str] | msgspec.UnsetType = msgspec.field(
        default=msgspec.UNSET, name="apiVersions"
    )
    codes: tuple[_Code, ...] | msgspec.UnsetType = msgspec.field(default=msgspec.UNSET, name="caveatCodes")
    """One for each caveat. Older snapshots have none."""

    @property
    def gaps(self) -> list[Caveat]:
        if self.codes is msgspec.UNSET or len(self.codes) != len(self.caveats):
            return [Caveat(UNCODED, text) for text in self.caveats]
        return [
            concerning(Caveat(each.code, text, each.weight), kinds=each.kinds)
            for text, each in zip(self.caveats, self.codes, strict=True)
        ]

    @property
    def origin(self) -> Origin | None:
        if self.api_versions is msgspec.UNSET:
            return None
        return Origin(self.context or None, api_versions=self.api_versions)


def save_store(store: Store, path: str | os.PathLike[str]) -> None:
    """Writes a Kubernetes List in JSON, one object a line, and gzips it if the name ends in .gz."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file to save to, not {path!r}.")
    data = snapshot_json(store)
    write_atomically(path, gzip.compress(data, 6, mtime=0) if os.fspath(path).endswith(".gz") else data)


def snapshot_json(store: Store) -> bytes:
    # A snapshot travels to other machines, where the path of a kubeconfig would mean something else.
    origin = (store.origin.context, dict(store.origin.api_versions)) if store.origin else ()
    header = Saved(FORMAT, tuple(map(str, store.gaps)), *origin)
    header.codes = (
        tuple(_Code(each.code, weight_of(each), kinds_of(each)) for each in store.gaps) or msgspec.UNSET
    )
    saved = msgspec.json.encode(header)
    items = b",\n".join(map(_encoded, store))
    return b'{"apiVersion":"v1","kind":"List","podfit":%b,"items":[\n%b\n]}\n' % (saved, items)


def _encoded(obj: api.Object) -> bytes:
    if obj.api_version == V1BETA1:
        return msgspec.json.encode(to_v1beta1(type(obj), msgspec.to_builtins(obj)))
    return msgspec.json.encode(
        msgspec.structs.replace(obj, api_version=obj.api_version or obj.default_api_version)
    )


def read_saved(saved: Any) -> Saved:
    """Reads the value of a snapshot's `podfit` key."""
    if isinstance(saved, dict) and isinstance(found := saved.get("format"), int) and found > FORMAT:
        raise InputError(f"is a snapshot in format {found}, and this podfit reads {FORMAT}. Upgrade podfit.")
    try:
        return msgspec.convert(saved, Saved)
    except msgspec.ValidationError as error:
        raise InputError(f"is damaged: {error}.", field="podfit") from None
