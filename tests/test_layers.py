"""Each layer imports only those before it, and the slow libraries stay where they belong."""

import ast
import subprocess
import sys

import pytest

from tests.support.needs import ROOT

PACKAGE = ROOT / "toolkit" / "podfit"
LAYERS = (
    *("model", "workloads", "devices", "read", "rules", "edits", "solve", "scheduler", "views", "cluster"),
    *("asking", "questions", "widgets", "cli"),
)


def imports_of(layer):
    for path in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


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


def test_importing_podfit_and_its_command_imports_nothing_slow():
    code = "import sys, podfit.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split()
    assert "podfit" in modules
    assert {"altair", "ipywidgets", "kubernetes", "numpy", "polars", "z3"}.isdisjoint(modules)
