"""Documents, lists and manifests, gathered into a store."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

import msgspec

from podfit.model import api
from podfit.model.api.scheduler import KubeSchedulerConfiguration
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.store import Origin, Store
from podfit.read import kinds, limits
from podfit.read import scheduler_configuration as schedulers
from podfit.read.digests import digested
from podfit.read.json_text import Head, head_of, json_documents, looks_like_json
from podfit.read.kinds import TypeMeta
from podfit.read.merge import applied
from podfit.read.other_kinds import OtherKinds
from podfit.read.save import read_saved
from podfit.read.strict import decode_strictly
from podfit.read.text import MalformedError, Text, release
from podfit.read.unknown_fields import UnknownFields
from podfit.read.v1beta1 import V1BETA1, from_v1beta1
from podfit.read.walk import Walk
from podfit.read.yaml_text import PLACEHOLDER, Repeated, yaml_documents
from podfit.workloads import hooks
from podfit.workloads.adapter import Workload

_MAYBE_A_SLIP = re.compile(rb'[{$][{%(]|\$[A-Z_]|<no value>|"values":\[[^\]]*[^"],')
Json = msgspec.Raw | memoryview


_UNTYPED = TypeMeta()


class KindlessError(InputError):
    """The items of a list name no kind, and neither does the list. Go programs save lists so."""


class Reader:
    """Gathers the objects of several inputs, with the caveats about them.

    `applied_in` is for manifests that are to be applied, and is the namespace of those that name none.
    `served` says that an API server sent the input, so that it has no typing mistakes.
    """

    def __init__(self, *, applied_in: str | None = None, served: bool = False) -> None:
        self.objects: list[api.Object] = []
        self.gaps: list[Caveat] = []
        self.origins: list[Origin] = []
        self.lists = 0
        self.ignored = 0
        """How many documents were passed over because they are no Kubernetes objects."""
        self._other_kinds = OtherKinds(are_applied=bool(applied_in))
        self._namespace = applied_in or "default"
        self._unknown_fields = UnknownFields()
        self._served = served
        self._text: Text = b""
        self._among_others = False
        self._implied: type[api.Object] | None = None
        self._in_snapshot = False
        self._generated: Counter[str] = Counter()

    def store(self, sources: Iterable[str] = ()) -> Store:
        idle = {id(obj): obj for obj in self.objects if not hooks.runs_at(obj, ("install", "upgrade"))}
        others = self._other_kinds.gaps(are_all=not self.objects)
        gaps = dict.fromkeys(
            (*self.gaps, *others, *self._unknown_fields.gaps(), *hooks.left_out(idle.values()))
        )
        objects = (obj for obj in self.objects if id(obj) not in idle)
        # Snapshots of two clusters have no one context to which commands could go.
        origin = self.origins[-1] if len({each.context for each in self.origins}) == 1 else None
        return applied(Store(gaps=tuple(gaps), sources=tuple(sources), origin=origin), objects)

    def add_text(
        self, data: Text, *, among_others: bool = False, implied: type[api.Object] | None = None
    ) -> None:
        """Adds the objects of one file.

        `among_others` is for a file found in a folder, which need not be a manifest at all. `implied` is the
        kind that the file's path suggests, for objects that a program saved without their kind.
        """
        self._text, self._among_others, self._implied, self._in_snapshot = data, among_others, implied, False
        if not looks_like_json(data):
            self._add_yaml(data)
            return
        before = len(self.objects)
        try:
            for raw, head in json_documents(data):
                self._add_json(raw, head, _UNTYPED, "")
        except MalformedError as malformed:
            del self.objects[before:]
            try:
                documents = list(yaml_documents(data))
            except InputError as error:
                raise error if PLACEHOLDER.search(error.problem) else malformed from None
            for line, document in documents:
                self.add_data(document, f"the document at line {line}")

    def _add_yaml(self, data: Text) -> None:
        try:
            for line, document in yaml_documents(data):
                self.add_data(document, f"the document at line {line}", indented=True)
        except InputError as error:
            if (position := data.find("\N{NO-BREAK SPACE}".encode())) >= 0:
                line = data[:position].count(b"\n") + 1
                error.problem += f" Line {line} has a no-break space, which YAML does not count as a space."
            raise

    def add_data(self, data: Any, place: str, outer: TypeMeta = _UNTYPED, *, indented: bool = False) -> None:
        """Adds a manifest or a list of them. YAML is `indented`, so it is searched for misplaced fields."""
        items = data
        if isinstance(data, Mapping):
            own = _type_of(data.get("kind"), data.get("apiVersion"), outer, place)
            if not _is_list(own, "items" in data, data.get("metadata")):
                self._add_manifest(data, own, place, indented)
                return
            _require_items("items" in data)
            outer, items = self._open_list(own, data.get("metadata"), data.get("podfit")), data.get("items")
        if isinstance(items, Repeated):
            raise InputError(f"{items} Put a line of --- between two dumps.", field="items")
        if items is not None and not isinstance(items, list | tuple):
            self._refuse_as_no_manifest(place, "is not a Kubernetes object or a list of them.")
            return
        for index, item in enumerate(items or ()):
            if isinstance(item, list | tuple):
                self._refuse_as_no_manifest(f"items[{index}]", "is a list inside a list.")
            else:
                self.add_data(item, f"items[{index}]", outer, indented=indented)

    def add_items(self, items: Iterable[msgspec.Raw], outer: TypeMeta) -> None:
        """Adds a list's items. It guesses that each has the kind of the last, which saves a pass over the text."""
        guess, kind = _UNTYPED, None
        for index, raw in enumerate(items):
            if index % 10_000 == 1:
                release(self._text)
            if not (kind and self._add_quickly(kind, raw, guess, outer)):
                guess = self._add_json(raw, head_of(raw), outer, f"items[{index}]")
                kind = kinds.kind_named(*guess) if guess.kind else None

    def _add_json(
        self, raw: Json, head: Head | list[msgspec.Raw] | None, outer: TypeMeta, place: str
    ) -> TypeMeta:
        """Adds one JSON value, and returns its type if it is a single object."""
        if isinstance(head, list):
            self.add_items(head, outer)
            return _UNTYPED
        own = _type_of(head.kind, head.api_version, outer, place) if head else _UNTYPED
        if head and _is_list(own, head.items is not msgspec.UNSET, head.metadata):
            _require_items(head.items is not msgspec.UNSET)
            self.add_items(head.items or (), self._open_list(own, head.metadata, head.podfit))
            return _UNTYPED
        kind = None
        with suppress(InputError):
            kind = kinds.kind_named(*own)
        if not (kind and self._add_quickly(kind, raw, own, outer)):
            limits.check_bytes(len(raw), limits.OBJECT_BYTES, "one object")
            try:
                data = msgspec.json.decode(raw)
            except msgspec.DecodeError as error:
                raise InputError(f"{error}.", obj=place) from None
            self.add_data(data, place, outer)
        return own

    def _open_list(self, own: TypeMeta, metadata: Any, saved: Any) -> TypeMeta:
        """Notes what a list says of itself, and returns the type of its items that name none."""
        if isinstance(metadata, Mapping) and metadata.get("continue"):
            text = f"The {own.kind or 'list'} in the input is one page of several, so objects are missing."
            of_pods = own.kind in ("PodList", "List", "")
            self.gaps.append(Caveat("missing-pods", text) if of_pods else Caveat("missing-objects", text))
        if own == _UNTYPED:
            return own
        if not own.kind.endswith("List"):
            if not "List".startswith(own.kind):
                raise InputError(f"must be List where there are items, not {own.kind!r}.", field="kind")
            raise InputError("has items but no `kind: List`, which kubectl writes last. The file is cut off.")
        self.lists += 1
        if saved is not None:
            snapshot = read_saved(saved)
            self.gaps += snapshot.gaps
            self.origins += [snapshot.origin] if snapshot.origin else []
        self._in_snapshot = saved is not None
        return _UNTYPED if own.kind == "List" else TypeMeta(own.kind.removesuffix("List"), own.api_version)

    def _add_quickly(
        self, kind: type[api.Object], source: Json | Mapping[str, Any], own: TypeMeta, outer: TypeMeta
    ) -> bool:
        if own.api_version == V1BETA1:
            return False
        twin = decode_strictly(kind, source, self._unknown_fields.tolerated)
        if twin is None or (twin.kind or outer.kind, twin.api_version or outer.api_version) != own:
            return False
        metadata = twin.metadata
        if not metadata.name:
            return False
        metadata.namespace = (metadata.namespace or self._namespace) if kind.namespaced else ""
        twin.kind, twin.api_version = own.kind, own.api_version or kind.default_api_version
        obj = msgspec.convert(twin, kind, from_attributes=True)
        if not metadata.uid and _MAYBE_A_SLIP.search(msgspec.json.encode(obj)):
            return False
        self._keep(obj, source)
        return True

    def _keep(self, obj: api.Object, source: Json | Mapping[str, Any]) -> None:
        # A snapshot has only parts of a template, so a digest of those would claim to know the rest.
        self.objects.append(
            digested(obj, source) if isinstance(obj, Workload) and not self._in_snapshot else obj
        )

    def _add_manifest(self, data: Mapping[str, Any], own: TypeMeta, place: str, indented: bool) -> None:
        if not own.kind:
            self._add_kindless(data, own, place)
            return
        kind = None
        try:
            kind = kinds.kind_named(*own)
            if kind is None:
                self._add_scheduler_configurations(data, own)
                self._other_kinds.add(data, own, _name_in(data, None))
            elif indented or not self._add_quickly(kind, data, own, own):
                self._add_carefully(kind, data, own)
        except InputError as error:
            name = _name_in(data, kind)
            error.obj = f"{own.kind} {name}" if name else f"{own.kind} ({place})" if place else own.kind
            if error.field and own.api_version == V1BETA1:
                error.field = error.field.replace(".exactly", "")
            raise

    def _add_scheduler_configurations(self, data: Mapping[str, Any], own: TypeMeta) -> None:
        for path, document in schedulers.configurations_in(data, own, _name_in(data, None)):
            try:
                trimmed = schedulers.without_foreign_arguments(document)
                self._add_carefully(schedulers.KIND, trimmed, TypeMeta(schedulers.KIND.__name__))
                schedulers.check_configuration(cast("KubeSchedulerConfiguration", self.objects[-1]))
            except InputError as error:
                error.field = ": ".join(filter(None, (path, error.field)))
                raise

    def _add_kindless(self, data: Mapping[str, Any], own: TypeMeta, place: str) -> None:
        if not {"metadata", "spec", "Kind"} & data.keys():
            self._refuse_as_no_manifest(place, "is not a Kubernetes object: it has no kind.")
            return
        # A typed manifest that lacks its kind is a mistake, and nothing is implied for it.
        metadata = data.get("metadata")
        dumped = isinstance(metadata, Mapping) and "uid" in metadata
        saved = not own.api_version and (dumped or place.startswith("items["))
        if not (saved and self._implied):
            error = KindlessError if saved else InputError
            raise error("is missing. Every object has one, such as `kind: Pod`.", obj=place, field="kind")
        self._add_manifest(
            data, TypeMeta(self._implied.__name__, self._implied.default_api_version), place, False
        )

    def _add_carefully(self, kind: type[api.Object], data: Mapping[str, Any], own: TypeMeta) -> None:
        walk = Walk(kind, served=self._served, accepted=self._served or self._in_snapshot)
        if issubclass(kind, Workload):
            data = kind.normalized(data)
        obj = walk.build(from_v1beta1(kind, data) if own.api_version == V1BETA1 else data)
        metadata = msgspec.structs.replace(
            obj.metadata,
            name=obj.metadata.name or self._generated_name(data["metadata"].get("generateName")),
            namespace=(obj.metadata.namespace or self._namespace) if kind.namespaced else "",
        )
        version = own.api_version or kind.default_api_version
        self._keep(msgspec.structs.replace(obj, api_version=version, metadata=metadata), data)
        for problem in walk.cel_problems:
            text = f"podfit cannot run a selector of {own.kind} {self.objects[-1].key}: {problem}"
            self.gaps.append(Caveat("unreadable-selector", text))
        for field in walk.unknown_fields:
            self._unknown_fields.add(field, f"{own.kind} {self.objects[-1].key}")

    def _generated_name(self, prefix: object) -> str:
        if not (prefix and isinstance(prefix, str)):
            raise InputError("is missing.", field="metadata.name")
        self._generated[prefix] += 1
        return f"{prefix}{self._generated[prefix]:05}"

    def _refuse_as_no_manifest(self, place: str, problem: str) -> None:
        if not self._among_others:
            raise InputError(f"{place} {problem} Save with `kubectl get ... -o json` or `-o yaml`.".lstrip())
        self.ignored += 1


def _type_of(kind: Any, api_version: Any, outer: TypeMeta, place: str) -> TypeMeta:
    for field, value in (("kind", kind), ("apiVersion", api_version)):
        if isinstance(value, Repeated):
            raise InputError(f"{value} Put a line of --- between two objects.", obj=place, field=field)
        if kind is not None and not isinstance(value, str | None):
            raise InputError("must be text.", obj=place, field=field)
    return TypeMeta(kind or outer.kind, str(api_version or outer.api_version))


def _is_list(own: TypeMeta, has_items: bool, metadata: Any) -> bool:
    named = isinstance(metadata, Mapping) and "name" in metadata
    return own.kind == "List" or (has_items and not named)


def _require_items(has_items: bool) -> None:
    if not has_items:
        raise InputError("is missing. A List holds its objects under that exact name.", field="items")


def _name_in(data: Mapping[str, Any], kind: type[api.Object] | None) -> str:
    metadata = data.get("metadata")
    if not isinstance(metadata, Mapping) or not isinstance(name := metadata.get("name"), str):
        return ""
    namespace = metadata.get("namespace")
    if kind:
        namespace = kind.namespaced and (namespace or "default")
    return f"{namespace}/{name}" if namespace and isinstance(namespace, str) else name
