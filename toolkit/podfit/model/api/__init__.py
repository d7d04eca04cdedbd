"""Kubernetes objects as frozen structs. Encoding one gives ordinary Kubernetes JSON."""

from importlib import import_module
from typing import Any

from podfit.model.api.cluster import *  # noqa: F403
from podfit.model.api.meta import *  # noqa: F403
from podfit.model.api.pods import *  # noqa: F403
from podfit.model.api.resource import *  # noqa: F403
from podfit.model.api.storage import *  # noqa: F403


def __getattr__(name: str) -> "Any":  # TRANSITION
    for module in ("deployment", "stateful_set", "daemon_set", "job") if name[0].isupper() else ():
        if found := getattr(import_module(f"podfit.workloads.kinds.{module}"), name, None):
            return found
    raise AttributeError(name)
