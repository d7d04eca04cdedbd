"""The layouts of troubleshoot.sh's support bundles and of OpenShift's must-gather folders.

In both, a file's place says which resource it holds, even where the file itself does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from podfit.model import api
from podfit.model.caveats import Caveat, missing_kinds
from podfit.model.words import listed
from podfit.read import kinds

_SUPPORT_BUNDLE = "cluster-resources"
_MUST_GATHER = ("cluster-scoped-resources", "namespaces")
_BULKY = ("configmaps", "customresourcedefinitions", "events", "secrets")
_SHORT_NAMES = {
    "pvs": "persistentvolumes",
    "pvcs": "persistentvolumeclaims",
    "resourcequota": "resourcequotas",
    "storage": "storageclasses",
}
_ERRORS = "-errors"


@dataclass(frozen=True)
class Place:
    """What a bundle keeps at one path."""

    resource: str
    """The resource's plural name, such as `pods`."""
    group: str | None = None
    """Its API group, where the path gives one."""
    is_error_report: bool = False
    """Whether the file holds the collector's errors, in place of the objects."""

    @property
    def kind(self) -> type[api.Object] | None:
        return kinds.kind_of_resource(self.resource, self.group)

    @property
    def is_bulky(self) -> bool:
        """Whether it is one of the resources that make up most of a must-gather's YAML, and that podfit never uses."""
        return self.group is not None and self.resource in _BULKY


@dataclass(frozen=True)
class Bundle:
    root: Path
    is_must_gather: bool

    @property
    def name(self) -> str:
        return "must-gather" if self.is_must_gather else "support bundle"

    def place_of(self, file: Path) -> Place | None:
        """Returns None for a file outside the folders that hold the cluster's objects."""
        stem = file.name.removesuffix(".gz").rpartition(".")[0]
        match [*file.parent.relative_to(self.root).parts, stem]:
            case ["cluster-resources", "custom-resources", definition, *_]:
                resource, _, group = definition.partition(".")
                return Place(resource, group)
            case ["cluster-resources", name, *_]:
                resource = name.removesuffix(_ERRORS).replace("-", "")
                return Place(_SHORT_NAMES.get(resource, resource), is_error_report=name.endswith(_ERRORS))
            case ["namespaces", _, _]:
                return Place("namespaces", "")
            case ["namespaces", _, "pods", _, _]:
                return Place("pods", "")
            case ["cluster-scoped-resources", group, resource, *_] | ["namespaces", _, group, resource, *_]:
                return Place(resource, "" if group == "core" else group)
        return None

    def omissions(self, files: list[Path], namespaces: set[str]) -> Iterator[Caveat]:
        """Yields a caveat for the pods, and one for the kinds, that were not collected."""
        places = {file: place for file in files if (place := self.place_of(file))}
        collected = {place.kind for place in places.values()}
        covered = {
            file.name.rpartition(".json")[0] for file, place in places.items() if place.kind is api.Pod
        }
        advice = "Other pods' room counts as free, unless you also load `kubectl get pods -A -o json`."
        if self.is_must_gather:
            yield Caveat(
                "missing-pods",
                f"A must-gather has the pods of some namespaces only, by default OpenShift's own. {advice}",
            )
        elif lacking := sorted({"kube-system", *namespaces} - covered):
            yield Caveat(
                "missing-pods", f"The support bundle has no list of the pods in {listed(lacking)}. {advice}"
            )
        # Pods that claim devices bring their own caveat where the DRA kinds are missing.
        absent = [
            plural
            for kind, plural in kinds.plurals().items()
            if kind not in collected and kinds.is_built_in(kind) and not issubclass(kind, api.ResourceObject)
        ]
        if absent:
            yield missing_kinds(f"The {self.name} has no {{}}. The cluster may have some.", absent)


def bundle_at(folder: Path) -> Bundle | None:
    """Returns the bundle whose root or whose folder of objects this is.

    Folders of manifests have such names too, so it looks for files that only the collectors write.
    """
    root = folder.parent if folder.name in (_SUPPORT_BUNDLE, *_MUST_GATHER) else folder
    if any(
        (root / _SUPPORT_BUNDLE / name).is_file() for name in ("nodes.json", "namespaces.json", "groups.json")
    ):
        return Bundle(root, is_must_gather=False)
    inspected = (root / "timestamp").is_file() and (root / "namespaces").is_dir()
    if inspected or (root / "cluster-scoped-resources" / "core" / "nodes").is_dir():
        return Bundle(root, is_must_gather=True)
    return None
