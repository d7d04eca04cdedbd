"""People who use the explorer or read a report write no code, so they are shown none."""

import ast
import re
from pathlib import Path

import pytest

import podfit as pf
from podfit.views.rewording import without_python
from tests.support import build
from tests.support.workloads import deployed

PACKAGE = Path(pf.__file__).parent
QUESTIONS = ["check.py", "diff", "drain_plan", "evictions", "fit.py", "make_room", "nodes_to_add", "rollout"]
QUESTIONS += ["simulate", "taints_to_lift", "keeping.py", "consolidate", "headroom", "place.py", "races"]
QUESTIONS += ["taints_to_break", "taints_to_keep", "taints_to_reserve", "report"]
SHOWN = [
    "asking",
    "devices",
    "edits",
    "rules",
    "views/explain",
    "workloads",
    *(f"questions/{q}" for q in QUESTIONS),
]
PYTHON = re.compile(
    rf"`(?:{'|'.join(pf.__all__)})[`(]|\bpf\.|\bcluster\.[a-z]+[`(]|`--(?:apply|pods|drain)|\w\(\)|longer timeout"
    r"|`(?:pods|protect|keep|allow|surge|max_nodes|timeout|preview|release|columns|avoid_zones|survive)[=`]"
)


def sentences_in(path):
    """Yields the text of a module, but for its docstrings and the errors that it raises."""
    waiting = [ast.parse(path.read_text())]
    while waiting:
        match node := waiting.pop():
            case ast.Raise() | ast.Expr(value=ast.Constant()):
                pass
            case ast.JoinedStr(values):
                yield "".join(each.value if isinstance(each, ast.Constant) else "2" for each in values)
            case ast.Constant(str(text)):
                yield text
            case _:
                waiting += ast.iter_child_nodes(node)


def test_each_sentence_that_names_python_is_reworded():
    """A sentence that fails here needs a line in views/rewording.py."""
    paths = [
        file for part in SHOWN for file in (*(PACKAGE / part).rglob("*.py"), PACKAGE / part) if file.is_file()
    ]
    naming = [text for path in paths for text in sentences_in(path) if " " in text and PYTHON.search(text)]
    assert len(naming) > 10
    for medium in ("explorer", "report"):
        assert [text for text in naming if PYTHON.search(without_python(text, medium))] == []


def test_a_report_names_python_only_in_its_record_of_what_was_asked():
    nodes = [build.node("a"), build.node("b", taints=["karpenter.sh/disrupted:NoSchedule"])]
    cluster = pf.from_objects([*nodes, *deployed("web", ["a"], cpu=3), build.pod("p", 3)])
    answers = [pf.check(cluster.taint("a", "down:NoExecute")), pf.taints_to_lift(cluster)]
    assert "`protect=()`" in repr(answers[1])
    text = pf.report(answers, format="markdown").partition("## What was asked")[0]
    assert "was left alone" in text
    assert (PYTHON.findall(text), "the tab" in text.lower()) == ([], False)


def test_names_that_look_like_python_stay():
    text = "`simulate` has 2 pods, and the label `surge=2` or the taint `pods=x:NoSchedule` is on `fit`."
    assert without_python(text) == text


@pytest.mark.parametrize("example", ["gpu-cluster", "alternatives", "training", None])
def test_no_tab_names_python(explore, example):
    nodes = [build.node("a"), build.node("b", taints=["karpenter.sh/disrupted:NoSchedule"])]
    app = explore(
        example or pf.from_objects([*nodes, *deployed("web", ["a"], cpu=3), build.pod("p", 3)]), timeout=2
    )
    app.edit("Taint nodes", app.explorer.cluster.nodes["node"][0], "down", "NoExecute")
    if example is None:
        app.click("Undo")
        app.click("Drain plan")
        app.fill("Nodes to service", "a")
        app.click("Plan")
        app.fill("Show", "Tables and commands")
        assert "With 1 spare node it can be drained" in app.text()
    for tab in app.tabs[1:]:
        app.click(tab)
        for hidden in app.all(".pf-python, pre"):
            hidden.clear()
        for code in app.all("code"):
            code.string = f"`{code.get_text()}`"
        assert (PYTHON.findall(app.text()), app.error) == ([], "")
