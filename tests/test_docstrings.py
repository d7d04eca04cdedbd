"""The examples in the package's docstrings run, and print what they say."""

import doctest
import importlib
import inspect

import pytest

import podfit as pf
from tests.support.needs import ROOT

TOOLKIT = ROOT / "toolkit"
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(TOOLKIT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(TOOLKIT.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    """Each example may take `import podfit as pf` for granted."""
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(
        importlib.import_module(name),
        globs={"pf": pf},
        verbose=False,
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert attempted > 0
    assert failed == 0


def public_calls():
    functions = {name: getattr(pf, name) for name in pf.__all__}
    methods = {f"Cluster.{name}": each for name, each in vars(pf.Cluster).items() if not name.startswith("_")}
    return {name: each for name, each in (functions | methods).items() if inspect.isfunction(each)}


def test_every_public_function_and_cluster_method_has_an_example():
    calls = public_calls()
    assert {"check", "Cluster.drain"} <= calls.keys()
    assert [name for name, call in calls.items() if ">>> " not in (call.__doc__ or "")] == []
