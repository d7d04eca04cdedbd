"""A live cluster, through the official client. Every request is a GET."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec
import urllib3
import yaml
from kubernetes import client, config
from tqdm.auto import tqdm

from podfit.model import api
from podfit.model.clock import OutOfTimeError, seconds_left, tick, time_limit
from podfit.model.errors import InputError, suggestion
from podfit.model.store import Origin, Store
from podfit.read import kinds, limits
from podfit.read.reader import Reader, TypeMeta
from podfit.read.text import blaming

PAGE_SIZE = 500
_CONNECT_SECONDS = 10
_ATTEMPTS = 4
_PASSING = (429, 500, 502, 503, 504)
_BROKEN = (urllib3.exceptions.HTTPError, ConnectionError)


class _ListMeta(msgspec.Struct):
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


def read_cluster(
    *, kubeconfig: str | os.PathLike[str] | None, context: str | None, timeout: float, progress: bool
) -> Store:
    with time_limit(timeout):
        connection, context = _connect(kubeconfig, context)
        source = f"the context {context}"
        bar = tqdm(unit=" objects", leave=False, disable=not progress)
        with connection, bar, blaming(source):
            lister = _Lister(connection, bar)
            try:
                reader = lister.read()
                named = None if kubeconfig is None else str(Path(kubeconfig).expanduser().absolute())
                reader.origins.append(Origin(context, named, lister.api_versions))
                return reader.store([source])
            except OutOfTimeError:
                raise InputError(
                    f"{lister.host} did not finish sending its {lister.now_reading} within {timeout:g} s. "
                    "Allow more time with timeout."
                ) from None


def _connect(kubeconfig: str | os.PathLike[str] | None, context: str | None) -> tuple[Any, str]:
    if not (isinstance(kubeconfig, str | os.PathLike | None) and isinstance(context, str | None)):
        raise InputError("Give kubeconfig as a path, and context as a name.")
    files = os.fspath(
        kubeconfig if kubeconfig is not None else os.environ.get("KUBECONFIG") or "~/.kube/config"
    )
    with blaming(files):
        if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
            raise InputError("no such kubeconfig. Name one with kubeconfig or in KUBECONFIG.")
        try:
            merged = config.kube_config.KubeConfigMerger(files).config.value
            names = [each["name"] for each in merged.get("contexts") or ()]
            context = merged.get("current-context") if context is None else context
            if context not in names:
                problem = f"has no context {context!r}." if context else "has no current context. Name one."
                raise InputError(problem + suggestion(context or "", names))
            settings = client.Configuration()
            config.load_kube_config(files, context, settings, persist_config=False)
        except (yaml.YAMLError, AttributeError, KeyError, TypeError):
            # The parser's own message would quote the file, which holds credentials.
            raise InputError("is not a kubeconfig.") from None
        except config.ConfigException as error:
            raise InputError(f"cannot be used: {error}") from None
    settings.retries = False
    return client.ApiClient(settings, "Accept-Encoding", "gzip"), str(context)


class _Lister:
    def __init__(self, connection: Any, bar: "tqdm[Any]") -> None:
        self.host = connection.configuration.host
        self.now_reading = "API versions"
        self.api_versions: dict[str, str] = {}
        self._connection = connection
        self._bar = bar
        self._reader = Reader(served=True)

    def read(self) -> Reader:
        try:
            groups = self._get(client.ApisApi(self._connection).get_api_versions, _Groups).groups
            served = {"v1", *(version.group_version for group in groups for version in group.versions)}
            refused = [kind for kind in kinds.PLURALS if not self._read_kind(kind, served)]
        except client.ApiException as error:
            raise InputError(self._refusal(error)) from None
        if api.Node in refused and api.Pod in refused:
            raise InputError(
                "its user may list neither nodes nor pods. docs/input.md has the role that it needs."
            )
        return self._reader

    def _read_kind(self, kind: type[api.Object], served: set[str]) -> bool:
        """False where it is forbidden."""
        self.now_reading = plural = kinds.PLURALS[kind]
        self._bar.set_description_str(plural)
        group = kinds.group_of(kind.default_api_version)
        for version in kinds.versions_of(kind):
            if f"{group}/{version}".lstrip("/") not in served:
                continue
            try:
                self._read_pages(kind, group, version)
            except client.ApiException as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    continue
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                text = f"The cluster forbade listing {plural}, so podfit answers as if there were none."
                self._reader.gaps.append(text)
                return False
            self.api_versions[kind.__name__] = f"{group}/{version}".lstrip("/")
            return True
        text = f"The cluster does not serve {plural} in a version that podfit reads, so it counts none."
        self._reader.gaps.append(text)
        return True

    def _read_pages(self, kind: type[api.Object], group: str, version: str) -> None:
        own = TypeMeta(kind.__name__, f"{group}/{version}".lstrip("/"))
        before = len(self._reader.objects)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                for items in self._pages(self._list_call(kind, group, version)):
                    self._reader.add_items(items, own)
                    self._bar.update(len(items))
            except client.ApiException as error:
                # Pages of two different lists do not make a consistent one.
                del self._reader.objects[before:]
                if error.status != HTTPStatus.GONE or attempt == _ATTEMPTS:
                    raise
            else:
                return

    def _list_call(self, kind: type[api.Object], group: str, version: str) -> Callable[..., Any]:
        if group:
            generic = client.CustomObjectsApi(self._connection).list_cluster_custom_object
            return partial(generic, group, version, kinds.PLURALS[kind])
        name = re.sub(r"(?=[A-Z])", "_", kind.__name__).lower()
        call: Callable[..., Any] = getattr(
            client.CoreV1Api(self._connection), f"list{name}{'_for_all_namespaces' * kind.namespaced}"
        )
        return call

    def _pages(self, call: Callable[..., Any]) -> Iterator[list[msgspec.Raw]]:
        position: dict[str, str] = {}
        while True:
            page = self._get(partial(call, limit=PAGE_SIZE, **position), _Page)
            yield page.items or []
            if not page.metadata.token:
                return
            position = {"_continue": page.metadata.token}

    def _get(self, call: Callable[..., Any], shape: type) -> Any:
        attempt = 1
        while True:
            try:
                return msgspec.json.decode(_body(call), type=shape)
            except msgspec.DecodeError:
                raise InputError(f"{self.host} does not answer like a Kubernetes API server.") from None
            except client.ApiException as error:
                if error.status not in _PASSING or attempt == _ATTEMPTS:
                    raise
            except _BROKEN as error:
                tick()
                if attempt == _ATTEMPTS or not isinstance(error, urllib3.exceptions.ProtocolError):
                    cause = error.__cause__ or error
                    raise InputError(f"cannot reach {self.host}: {cause}.") from None
            time.sleep(min(0.1 * 3**attempt, seconds_left()))
            attempt += 1

    def _refusal(self, error: Any) -> str:
        if error.status == HTTPStatus.UNAUTHORIZED:
            return f"{self.host} does not accept its credentials. Log in again, and try `kubectl get nodes`."
        if not error.status:
            return f"cannot reach {self.host}: {' '.join(str(error.reason).split())}."
        detail = error.reason
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            detail = msgspec.json.decode(error.body)["message"]
        return f"{self.host} answered {error.status} when asked for its {self.now_reading}: {detail}."


def _body(call: Callable[..., Any]) -> bytearray:
    """Read in pieces, so that a server that trickles cannot outlast the time limit."""
    tick()
    left = min(max(seconds_left(), 0.001), 86400.0)
    body = bytearray()
    with closing(
        call(_preload_content=False, _request_timeout=(min(left, _CONNECT_SECONDS), left))
    ) as response:
        while piece := response.read1(2**20, decode_content=True):
            body += piece
            limits.check_bytes(len(body), limits.FILE_BYTES, "one page")
            tick()
    return body
