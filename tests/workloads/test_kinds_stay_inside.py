"""No code outside `workloads/` names a workload kind, or knows where a kind keeps its template."""

import ast

import pytest

from podfit.workloads.kinds import KINDS
from tests.support.needs import ROOT

PACKAGE = ROOT / "toolkit" / "podfit"
WORDS = {word for kind in KINDS for word in (kind.__name__, kind.__name__.lower(), kind.plural)}
WORDS -= {"Rollout", "rollout", "rollouts"}  # Also a question, and a command of kubectl.
MAY_NAME_A_KIND = {"cluster/generating.py"}


def mentions(source):
    """Yields the line of each import of a kind's file, each `.spec.template`, and each kind's name as a string."""
    nodes = list(ast.walk(ast.parse(source)))
    annotations = {node.returns for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in (node for node in nodes if node not in annotations):
        match node:
            case ast.ImportFrom(module="podfit.workloads.kinds", names=names):
                if any(
                    each.name in WORDS | {kind.__module__.rpartition(".")[2] for kind in KINDS}
                    for each in names
                ):
                    yield node.lineno
            case ast.ImportFrom(module=name) | ast.alias(name=name) if name.startswith(
                "podfit.workloads.kinds."
            ):
                yield node.lineno
            case ast.Attribute(value=ast.Attribute(attr="spec"), attr="template"):
                yield node.lineno
            case ast.Constant(value=str(text)) if text in WORDS or text.startswith("/spec/template"):
                yield node.lineno


def test_no_code_outside_names_a_kind():
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    outside = [name for name in files if not name.startswith("workloads/") and name not in MAY_NAME_A_KIND]
    assert [f"{name}:{line}" for name in outside for line in mentions(files[name].read_text())] == []


def test_each_kind_has_its_own_file():
    files = {path.stem for path in (PACKAGE / "workloads" / "kinds").glob("[!_]*.py")}
    assert sorted(kind.__module__.rpartition(".")[2] for kind in KINDS) == sorted(files)


@pytest.mark.parametrize(
    "source",
    [
        "from podfit.workloads.kinds.job import Job",
        "from podfit.workloads.kinds import DaemonSet",
        "from podfit.workloads.kinds import stateful_set",
        "import podfit.workloads.kinds.job",
        "owner.split('/')[1] == 'statefulset'",
        "workload.spec.template",
        "patch('/spec/template/spec')",
    ],
)
def test_a_mention_is_noticed(source):
    assert list(mentions(source)) == [1]
