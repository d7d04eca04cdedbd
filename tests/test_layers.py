"""The package keeps its architecture: layers, no cycles, a solver that knows no rule, and searches without wording."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter

import pytest

from podfit.rules.filters import RULES
from tests.support.needs import ROOT

PACKAGE = ROOT / "toolkit" / "podfit"
LAYERS = (
    *("model", "workloads", "devices", "read", "rules", "edits", "solve", "scheduler", "views", "cluster"),
    *("asking", "questions", "widgets", "cli"),
)
RULE_FIELDS = {"spread", "affinity", "anti_affinity", "host_ports", "node_selector"}
"""What a pod says to one particular rule."""
SEARCH_PARTS = tuple(
    f"podfit.solve.{part}."
    for part in (
        *(
            "backends.linear",
            "backends.prover.Prover",
            "bounds",
            "heuristics",
            "exact",
            "explain",
            "optimize",
        ),
        *("search", "deciding", "checking", "displacement"),
    )
)
"""A module in a question's folder that uses any of these is a search, unless it is the entry point or the wording."""


@cache
def modules():
    names = {
        path: ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for path in PACKAGE.rglob("*.py")
    }
    return {name: ast.parse(path.read_text(encoding="utf-8")) for path, name in sorted(names.items())}


@cache
def imported_by(tree):
    """Returns the dotted names that a module imports, also inside functions and for type checking."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def imports_of(layer):
    trees = {name: tree for name, tree in modules().items() if name.split(".")[1] == layer}
    return [(name, imported) for name, tree in trees.items() for imported in imported_by(tree)]


def cycle_in(trees):
    graph = {
        name: {
            each for full in imported_by(tree) for each in (full, full.rpartition(".")[0]) if each in trees
        }
        for name, tree in trees.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def rules_named_in(tree):
    homes = tuple(f"{rule.__module__.removesuffix('.rule')}." for rule in RULES)
    found = [name for name in imported_by(tree) if f"{name}.".startswith(homes)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value in [rule.name for rule in RULES]:
            found.append(node.value)
        elif isinstance(node, ast.Attribute) and (
            node.attr in RULE_FIELDS
            or (node.attr == "devices" and "filters" in ast.unparse(node.value).lower())
        ):
            found.append(ast.unparse(node))
    return found


def is_search(name, tree):
    _, layer, *rest = name.split(".")
    if layer == "questions" and len(rest) > 1 and rest[-1] not in ("question", "wording"):
        return any(f"{imported}.".startswith(SEARCH_PARTS) for imported in imported_by(tree))
    return layer in ("solve", "scheduler")


def wording_in(tree):
    return [
        name for name in imported_by(tree) if {"views", "words", "wording"}.intersection(name.split(".")[1:])
    ]


def test_every_module_is_in_a_layer():
    found = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert found == {*LAYERS, "__init__", "__main__"}


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_no_later_one(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    own = [(file, name) for file, name in imports_of(layer) if name.split(".")[0] == "podfit"]
    assert own
    assert [(file, name) for file, name in own if [*name.split("."), ""][1] not in allowed] == []


@pytest.mark.parametrize("layer", ["model", "workloads", "devices", "read", "rules", "edits"])
def test_the_plain_tests_need_no_solver(layer):
    assert [each for each in imports_of(layer) if each[1].split(".")[0] in ("z3", "highspy")] == []


def test_no_modules_import_each_other():
    assert cycle_in(modules()) == []


def test_the_solver_names_no_rule():
    solver = {name: tree for name, tree in modules().items() if name.startswith("podfit.solve.")}
    assert {name: found for name, tree in solver.items() if (found := rules_named_in(tree))} == {}


def test_no_search_imports_wording():
    searches = {name: tree for name, tree in modules().items() if is_search(name, tree)}
    assert {name.split(".")[1] for name in searches} == {"solve", "scheduler", "questions"}
    assert {name: found for name, tree in searches.items() if (found := wording_in(tree))} == {}


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (rules_named_in, "from podfit.rules.taint_toleration import TaintToleration"),
        (rules_named_in, "from podfit.rules import node_ports"),
        (rules_named_in, "from podfit.rules.dynamic_resources.formula import DeviceFormula"),
        (rules_named_in, "rule.name == 'NodeAffinity'"),
        (rules_named_in, "pod.profile.spread"),
        (rules_named_in, "snapshot.derive(Filters).devices"),
        (wording_in, "from podfit.model.words import listed"),
        (wording_in, "def late():\n    from podfit.views import blocks"),
        (wording_in, "from podfit.questions.simulate import wording"),
        (
            lambda tree: cycle_in({"a": tree, "b": ast.parse("import a")}),
            "def late():\n    from b import name",
        ),
    ],
)
def test_each_check_sees_a_breach(check, code):
    assert check(ast.parse(code))


def test_an_easy_check_imports_no_solver_and_no_remedy():
    code = "import sys, podfit as pf; pf.check(pf.generate(nodes=3, pending=1)); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert "podfit.questions.check" in modules
    assert {"z3", "highspy", "podfit.questions.ways_out"}.isdisjoint(modules)


def test_importing_podfit_and_its_command_imports_nothing_slow():
    code = "import sys, podfit.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert "podfit" in modules
    assert {"altair", "ipywidgets", "kubernetes", "numpy", "polars", "z3"}.isdisjoint(modules)
