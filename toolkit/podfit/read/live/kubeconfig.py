"""The choice of a server and a user, by the rules of client-go's `clientcmd`, which kubectl follows.

The Python client has its own rules for merging kubeconfigs, and they can pick another cluster.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml
from kubernetes.config import incluster_config

from podfit.model.errors import InputError, suggestion
from podfit.read.text import blaming

Entry = dict[str, Any]

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Target:
    """A cluster and a user, each with the fields of its kubeconfig entry. Their paths are absolute."""

    cluster: Entry = field(repr=False)
    user: Entry = field(repr=False)
    context: str | None = None
    """The context's name, or None for the service account of the pod in which podfit runs."""

    @property
    def description(self) -> str:
        return f"the context {self.context}" if self.context else "the cluster of this pod"

    @property
    def server(self) -> str:
        address: str = self.cluster["server"]
        return (address if "://" in address else f"http://{address}").rstrip("/")


class _Named(msgspec.Struct):
    name: str = ""
    cluster: Entry | None = None
    user: Entry | None = None
    context: Entry | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Named] | None = None
    users: list[_Named] | None = None
    contexts: list[_Named] | None = None


def find_target(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> Target:
    """Returns what kubectl would use, given these as `--kubeconfig` and `--context`."""
    if not (isinstance(kubeconfig, str | os.PathLike | None) and isinstance(context, str | None)):
        raise InputError("Give kubeconfig as a path, and context as a name.")
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config" if kubeconfig is None else os.fspath(kubeconfig)
    with blaming(paths):
        files = _existing(paths)
        current, entries = _merged(files)
        if context is None and not current and (files or kubeconfig is None) and (own := _service_account()):
            return own
        if not files:
            raise InputError("no such kubeconfig. Name one with kubeconfig or in KUBECONFIG.")
        return _target_of(current if context is None else context, entries)


def _existing(paths: str) -> list[Path]:
    """Returns the files that exist. kubectl does not expand `~`, so that is tried only where it would find none."""
    given = [Path(path) for path in paths.split(os.pathsep) if path]
    return list(filter(Path.exists, given)) or list(filter(Path.exists, map(Path.expanduser, given)))


def _merged(files: list[Path]) -> tuple[str, dict[str, dict[str, Entry]]]:
    """Returns the current context, and the entries by section and name. The first file to give one wins."""
    current = ""
    entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
    for path in files:
        with blaming(str(path)):
            file = _parsed(path)
            current = current or file.current_context or ""
            for section, known in entries.items():
                named: list[_Named] = getattr(file, f"{section}s") or []
                for name, times in Counter(each.name for each in named).items():
                    if times > 1:
                        raise InputError(f"has {times} {section}s named {name!r}.")
                for each in named:
                    known.setdefault(
                        each.name, _resolved(getattr(each, section) or {}, path.absolute().parent)
                    )
    return current, entries


def _parsed(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except (yaml.YAMLError, ValueError, msgspec.ValidationError):
        # The parser's own message would quote the file, which holds credentials.
        raise InputError("is not a kubeconfig.") from None


def _resolved(entry: Entry, folder: Path) -> Entry:
    """Returns the entry without its empty fields, and with its paths taken from its file's folder."""
    entry = {key: value for key, value in entry.items() if value}
    entry |= {key: os.path.normpath(folder / str(entry[key])) for key in _PATH_FIELDS if key in entry}
    # A plugin's bare name is looked up on the PATH.
    if isinstance(plugin := entry.get("exec"), dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": os.path.normpath(folder / str(plugin["command"]))}
    return entry


def _target_of(context: str, entries: dict[str, dict[str, Entry]]) -> Target:
    if context not in entries["context"]:
        problem = f"has no context {context!r}." if context else "has no current context. Name one."
        raise InputError(problem + suggestion(context, entries["context"]))
    cluster_name, user_name = (str(entries["context"][context].get(key, "")) for key in ("cluster", "user"))
    cluster = entries["cluster"].get(cluster_name, {})
    if not isinstance(cluster.get("server"), str):
        raise InputError(f"has no server for the cluster {cluster_name!r} of the context {context!r}.")
    return Target(cluster, entries["user"].get(user_name, {}), context)


def _service_account() -> Target | None:
    """Returns the account that Kubernetes mounts into a pod, or None outside a pod."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and Path(incluster_config.SERVICE_TOKEN_FILENAME).is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Target(
        {"server": server, "certificate-authority": incluster_config.SERVICE_CERT_FILENAME},
        {"tokenFile": incluster_config.SERVICE_TOKEN_FILENAME},
    )
