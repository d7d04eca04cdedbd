"""Kubernetes objects as frozen structs. Encoding one gives ordinary Kubernetes JSON."""

from podfit.model.api.cluster import *  # noqa: F403
from podfit.model.api.meta import *  # noqa: F403
from podfit.model.api.pods import *  # noqa: F403
from podfit.model.api.resource import *  # noqa: F403
from podfit.model.api.storage import *  # noqa: F403
