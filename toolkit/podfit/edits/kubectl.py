"""kubectl commands as text for a POSIX shell. podfit never runs them."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from podfit.model import api

JsonPatch = list[dict[str, Any]]


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that kubectl, unlike PyYAML, takes for a Boolean or a number: `y`, `1e3`, `09`."""


_Dumper.add_implicit_resolver("!not-text", re.compile(r"[yYnN]$|[0-9]"), list("yYnN0123456789"))


def command(verb: str, *words: str, flags: Iterable[str] = ()) -> str:
    """A word that looks like a flag goes after `--`, so that no name in the input can act as one."""
    if any(word.startswith("-") for word in words):
        return shlex.join(["kubectl", verb, *flags, "--", *words])
    return shlex.join(["kubectl", verb, *words, *flags])


def about(verb: str, obj: api.Object, *flags: str, versioned: bool = False) -> str:
    """`versioned` names the object's API version, for a patch whose paths depend on it."""
    kind = type(obj).__name__.lower()
    if versioned:
        group, _, version = (obj.api_version or obj.default_api_version).rpartition("/")
        kind = f"{kind}s.{version}.{group}"
    scope = ("-n", obj.metadata.namespace) if obj.namespaced else ()
    return command(verb, kind, obj.metadata.name, flags=(*scope, *flags))


def patch(obj: api.Object, body: Mapping[str, Any] | JsonPatch, *flags: str) -> str:
    """A list is a JSON patch, and a dictionary a merge patch."""
    style = "json" if isinstance(body, list) else "merge"
    versioned = isinstance(obj, api.ResourceObject)
    return about("patch", obj, *flags, f"--type={style}", "-p", _compact(body), versioned=versioned)


def recreate(obj: api.Object, operations: JsonPatch, *, as_name: str | None = None) -> str:
    """Replace an immutable object, or copy it, by way of the live one: that has fields we do not read."""
    if as_name:
        metadata = {"name": as_name, "namespace": obj.metadata.namespace}
        operations = [*operations, {"op": "replace", "path": "/metadata", "value": metadata}]
    local = ("--local", "-f", "-", "--type=json", "-p", _compact(operations), "-o", "json")
    write = "kubectl create -f -" if as_name else "kubectl replace --force -f -"
    return f"{about('get', obj, '-o', 'json', versioned=True)} | {command('patch', flags=local)} | {write}"


def apply_inline(manifests: Sequence[Mapping[str, Any]]) -> str:
    # Text inside a manifest is indented, so no line of it can end the here-document.
    return f"kubectl apply -f - <<'EOF'\n{yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False)}EOF"


def plain(value: object) -> Any:
    """Structs as the dictionaries and lists of their JSON."""
    return msgspec.json.decode(msgspec.json.encode(value))


def _compact(body: object) -> str:
    return json.dumps(plain(body), separators=(",", ":"))
