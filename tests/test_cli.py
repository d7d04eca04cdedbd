import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import podfit as pf
from podfit import cli
from tests.support import build
from tests.support.needs import ROOT
from tests.support.pages import cluster_named

EXAMPLE = ("--example", "gpu-cluster")
COMMAND = [sys.executable, "-m", "podfit"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in a folder with three small clusters."""
    monkeypatch.chdir(tmp_path)
    for name, taints in [
        ("fits", []),
        ("tainted", ["team:NoSchedule"]),
        ("owned", ["karpenter.sh/x:NoSchedule"]),
    ]:
        items = [build.node("a", taints=taints), build.pod("p")]
        Path(f"{name}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def call(*words, stdin=""):
        monkeypatch.setattr(sys, "argv", ["podfit", *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Result(stop.value.code, *capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("line", "status", "verdict"),
    [
        ("check fits.json", 0, "feasible"),
        ("check tainted.json", 1, "infeasible"),
        ("check fits.json --timeout 0", 3, "unknown"),
        ("check fits.json --drain a", 1, "infeasible"),
        ("check --example gpu-cluster --pods monitoring", 0, "feasible"),
        ("fit fits.json default/p", 0, "feasible"),
        ("fit --pod default/p tainted.json", 1, "infeasible"),
        ("fit --example gpu-cluster ml/train", 1, "infeasible"),
        ("fit fits.json default/p --timeout 0", 3, "unknown"),
        ("lift tainted.json", 0, "feasible"),
        ("lift tainted.json --timeout 0", 3, "unknown"),
        ("lift tainted.json --protect team", 1, "infeasible"),
        ("lift tainted.json --protect lifecycle,te*", 1, "infeasible"),
        ("lift owned.json", 1, "infeasible"),
        ("lift owned.json --protect=", 0, "feasible"),
        ("lift owned.json --protect team --protect lifecycle", 1, "infeasible"),
        ("report fits.json", 0, "feasible"),
        ("report tainted.json --protect team", 1, "infeasible"),
    ],
)
def test_the_exit_status_is_the_verdict(run, line, status, verdict):
    result = run(*line.split(), "--json")
    assert (result.status, json.loads(result.out)["verdict"], result.err) == (status, verdict, "")


def test_the_output_is_the_answer(run):
    answer = pf.check(pf.example())
    assert run("check", *EXAMPLE) == (1, f"{answer!r}\n", "")
    assert json.loads(run("check", *EXAMPLE, "--json").out) == answer.to_dict()
    assert "kubectl taint nodes a team:NoSchedule-" in run("lift", "tainted.json").out.splitlines()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check", "Give a file"),
        ("check none.yaml", "none.yaml: no such file"),
        ("check fits.json --example gpu-cluster", "not both"),
        ("check --example gpu", "no example 'gpu'"),
        ("check fits.json --timeout -1", "timeout must be"),
        ("check fits.json --drain b", "no node 'b'"),
        ("check - --json", "standard input: is empty"),
        ("fit fits.json", "and then the pod"),
        ("fit fits.json default/q", "Did you mean 'default/p'"),
        ("fit none.yaml default/p", "none.yaml: no such file"),
        ("lift tainted.json --protect team:Never", "Never"),
        ("report fits.json -o report.pdf", "does not end in"),
        ("report fits.json -o ./fits.json", "is also the input"),
        ("report fits.json -o none/report.md", "cannot be written"),
        ("snapshot --kubeconfig none", "no such kubeconfig"),
        ("lab fits.json --no-start", "cannot hold the notebooks"),
    ],
)
def test_bad_input_gets_one_message(run, line, message):
    status, out, err = run(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_a_bad_field_is_named_with_its_file_and_object(run):
    Path("pod.json").write_text(json.dumps(build.pod("p", cpu="lots")))
    status, _, err = run("check", "fits.json", "pod.json")
    assert status == 2
    assert all(part in err for part in ("pod.json", "default/p", "requests", "lots"))


def test_a_fault_is_not_taken_for_a_verdict(run, monkeypatch):
    monkeypatch.setattr(pf, "check", lambda *_, **__: 1 / 0)
    assert run("check", "fits.json").status == 70


def test_an_interrupt_is_not_taken_for_a_verdict(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(pf, "check", interrupted)
    assert run("check", "fits.json").status == 130


def test_a_folder_may_be_named_like_the_pod(run):
    Path("default/p").mkdir(parents=True)
    assert run("fit", "fits.json", "default/p").status == 0


def test_a_report_is_written_or_printed(run):
    assert run("report", "fits.json") == (
        0,
        "The pending pod fits.\nWhat to do. Nothing needs to change.\n",
        "Wrote podfit-report.html\n",
    )
    assert Path("podfit-report.html").read_text().startswith("<!doctype html>")
    assert run("report", "fits.json", "--title", "Monday", "--format", "md", "-o", "-").out.startswith(
        "# Monday"
    )
    run("report", "tainted.json", "--format", "markdown")
    assert (
        run("report", "tainted.json", "--format", "md", "-o", "-").out == Path("podfit-report.md").read_text()
    )


def test_no_message_passes_a_control_character_on(run):
    manifests = "\n---\n".join(map(json.dumps, cluster_named("\x1b[2J")))
    for words in (["check", "-"], ["lift", "-"], ["fit", "-", "default/\x1b[2Jpendin"]):
        _, out, err = run(*words, stdin=manifests)
        assert r"\x1b[2J" in out + err
        assert "\x1b" not in out + err


def test_a_snapshot_goes_to_a_file_or_a_pipe(run, monkeypatch):
    monkeypatch.setattr(pf, "from_kube", lambda **_: pf.load("tainted.json"))
    assert run("snapshot").err == "Wrote cluster.json: 1 node and 1 pod (1 pending).\n"
    printed = run("snapshot", "-o", "-").out
    assert printed == Path("cluster.json").read_text()
    assert run("check", "-", stdin=printed).status == 1


def test_lab_keeps_edited_notebooks_and_listens_on_loopback(run, monkeypatch, tmp_path):
    for path, text in [("bundled/01-tour", "new"), ("bundled/02-next", "new"), ("mine/01-tour", "edited")]:
        Path(path).parent.mkdir(exist_ok=True)
        Path(f"{path}.ipynb").write_text(text)
    started = []
    monkeypatch.setattr(cli.lab, "NOTEBOOKS", tmp_path / "bundled")
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setattr(os, "execv", lambda _, words: started.extend(words))
    assert run("lab", "mine", "--no-browser").status == 0
    assert [file.read_text() for file in sorted(Path("mine").iterdir())] == ["edited", "new"]
    assert {"jupyterlab", "--ip=127.0.0.1", "--no-browser", f"--ServerApp.root_dir={tmp_path}/mine"} <= {
        *started
    }


def test_a_real_dump_through_a_pipe_in_an_ascii_locale(shared):
    dump = (shared / "dumps/gpu-cluster.yaml").read_bytes()
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*COMMAND, "check", "-"], input=dump, capture_output=True, env=environment, timeout=120
    )
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"ml/train cannot place" in done.stdout
    assert b"default/cache cannot place" in done.stdout


def test_a_reader_that_leaves_early_does_not_change_the_status():
    command = [*COMMAND, "check", "--example", "alternatives"]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as unread:
        done = subprocess.run(command, stdout=unread, stderr=subprocess.PIPE, timeout=120)
    assert (done.stderr, done.returncode) == (b"", 0)


def test_make_demo_answers_and_writes_a_report(tmp_path):
    options = [
        "--file",
        ROOT / "Makefile",
        "--old-file=.venv/installed",
        f"BIN={Path(sys.executable).parent}",
    ]
    out = subprocess.check_output(["make", *options, "demo"], cwd=tmp_path, text=True, timeout=240)
    assert "ml/train cannot place" in out
    assert "kubectl delete devicetaintrule repair-" in out
    assert "<figure" in (tmp_path / "podfit-report.html").read_text()


def test_apply_follows_a_rollout_that_cannot_end(run):
    database = build.workload("db", 1, kind="StatefulSet")
    member = build.pod("db-0", on="a", labels={"app": "db"})
    Path("dump.json").write_text(json.dumps({"kind": "List", "items": [build.node("a"), database, member]}))
    Path("new.json").write_text(json.dumps(build.workload("db", 1, cpu=100, kind="StatefulSet")))
    assert run("check", "dump.json").status == 0
    assert run("check", "dump.json", "--apply", "new.json").status == 1
    assert run("report", "dump.json", "--apply", "new.json", "-o", "new.json").status == 2
