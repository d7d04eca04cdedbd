"""Single kubectl commands, as text for a POSIX shell. podfit never runs them.

They name no cluster. `scripts.runnable` adds that.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from podfit.model import api
from podfit.model.naming import resource_name

JsonPatch = list[dict[str, Any]]


class _Dumper(yaml.SafeDumper):
    """This dumper also quotes the text that only kubectl takes for a Boolean or a number: `y`, `1e3`, `09`."""


_Dumper.add_implicit_resolver("!not-text", re.compile(r"[yYnN]$|[0-9]"), list("yYnN0123456789"))


def command(verb: str, *words: str, flags: Iterable[str] = ()) -> str:
    """Returns a command. A word that looks like a flag goes after `--`, so that no name can act as one."""
    if any(word.startswith("-") for word in words):
        return shlex.join(["kubectl", verb, *flags, "--", *words])
    return shlex.join(["kubectl", verb, *words, *flags])


def about(verb: str, obj: api.Object, *flags: str, versioned: bool = False) -> str:
    """Returns a command on one object. `versioned` names its API version, on which a patch's paths depend."""
    kind = resource_name(type(obj))
    if versioned and isinstance(obj, api.ResourceObject):
        group, _, version = (obj.api_version or obj.default_api_version).rpartition("/")
        kind = f"{kind}s.{version}.{group}"
    scope = ("-n", obj.metadata.namespace) if obj.namespaced else ()
    return command(verb, kind, obj.metadata.name, flags=(*scope, *flags))


def patch(obj: api.Object, body: Mapping[str, Any] | JsonPatch, *flags: str) -> str:
    """Returns a JSON patch where the body is a list, and a merge patch where it is a dictionary."""
    style = "json" if isinstance(body, list) else "merge"
    return about("patch", obj, *flags, f"--type={style}", "-p", compact(body), versioned=True)


def apply_inline(manifests: Sequence[Mapping[str, Any]], verb: str = "apply") -> str:
    """Returns a command that carries its manifests in a here-document."""
    # Text inside a manifest is indented, so no line of it can end the here-document.
    return f"kubectl {verb} -f - <<'EOF'\n{yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False)}EOF"


def expect(path: str, value: object) -> dict[str, Any]:
    """Returns an operation that fails its patch unless the live object has this value. None means unset."""
    return {"op": "test", "path": path, "value": value}


def appended(path: str, existing: Sequence[object], new: Sequence[object]) -> JsonPatch:
    """Returns operations that add to a list, and never overwrite entries that it has gained since the dump."""
    if existing or not new:
        return [{"op": "add", "path": f"{path}/-", "value": each} for each in new]
    return [expect(path, None), {"op": "add", "path": path, "value": new}]


def plain(value: object) -> Any:
    """Returns structs as the dictionaries and lists of their JSON."""
    return msgspec.json.decode(msgspec.json.encode(value))


def compact(body: object) -> str:
    """Returns JSON on one line."""
    return json.dumps(plain(body), separators=(",", ":"))
