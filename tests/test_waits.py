"""The tests cannot hang: each call that waits for a process, a thread or a socket has a time limit."""

import ast
import sys

import psutil

from tests.support.needs import ROOT
from tests.support.processes import has_ended, started, wait_for

NEED_THE_KEYWORD = ("subprocess.run", ".check_output", ".check_call", ".communicate", "urlopen")
NEED_AN_ARGUMENT = (".wait", ".join", ".result")


def is_unlimited(call):
    if not isinstance(call.func, ast.Attribute | ast.Name) or "timeout" in [
        each.arg for each in call.keywords
    ]:
        return False
    name = ast.unparse(call.func)
    return name.endswith(NEED_THE_KEYWORD) or (name.endswith(NEED_AN_ARGUMENT) and not call.args)


def test_every_wait_has_a_limit():
    unlimited = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "tests").rglob("*.py")
        if path.parent.name != "benchmarks"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and is_unlimited(node)
    ]
    assert unlimited == []


def test_a_server_that_refuses_to_end_is_killed_with_its_children(tmp_path):
    code = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen(["sleep", "120"], start_new_session=True).pid, flush=True)
time.sleep(120)
"""
    with started([sys.executable, "-c", code], tmp_path / "log") as server:
        child = psutil.Process(int(server.wait_for(server.log.read_text, "a child")))
    assert server.popen.returncode < 0
    wait_for(lambda: has_ended(child), "the child to end")
