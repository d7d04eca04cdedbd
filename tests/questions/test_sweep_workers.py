"""Real processes, a real Dask cluster on loopback, and a real notebook."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import nbformat
import psutil
import pytest
from dask import config
from distributed import Client, LocalCluster
from nbclient import NotebookClient

import podfit as pf
from podfit.model.clock import tick
from podfit.questions.sweep import job, local, remote
from tests.support.build import node, pod
from tests.support.processes import has_ended, wait_for

sweep = partial(pf.sweep, progress=False)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    # Without a dashboard the scheduler still serves a health page, which must not need port 8787.
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture(scope="module")
def cluster():
    return pf.from_objects([node("big", 4), node("s1", 1), node("s2", 1), pod("waits", 3)]).cordon(
        ["s1", "s2"]
    )


@pytest.fixture(scope="module")
def client():
    with (
        # Otherwise a worker that is down at the wrong moment is closed for good.
        config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as dask,
        Client(dask) as client,
    ):
        yield client


@pytest.fixture(params=["local", "dask"])
def where(request):
    return {"workers": 2} if request.param == "local" else {"client": request.getfixturevalue("client")}


def test_workers_give_the_rows_of_this_process(cluster, where):
    what_ifs = {"edited": cluster.uncordon(["s1", "s2"]), "function": lambda c: c.add_nodes("big")}
    here = sweep(cluster, what_ifs=what_ifs, lose="node", workers=0)
    assert here["verdict"].to_list() == ["infeasible", *["feasible"] * 5]
    assert sweep(cluster, what_ifs=what_ifs, lose="node", **where).equals(here)


def test_a_worker_that_dies_costs_its_row_only(cluster, where):
    lock = threading.Lock()
    what_ifs = {
        "beside it": lambda c: time.sleep(0.3) or c,
        "dies": lambda c: os._exit(3),
        "exits": lambda c: sys.exit(4),
        "cannot be sent": lambda c: lock and c,
        "prints": lambda c: print("noise") or c,
        "after": lambda c: c.drain("big"),
    }
    frame = sweep(cluster, what_ifs=what_ifs, **where)
    assert frame["verdict"].to_list() == ["feasible", None, None, None, "feasible", "infeasible"]
    died, exited, unsent = frame["error"].drop_nulls()
    assert died.startswith("The worker died")
    assert exited == "SystemExit: 4"
    assert "cannot be sent" in unsent


def test_a_scenario_that_ignores_its_timeout_is_given_up(cluster, where):
    what_ifs = {"hangs": lambda c: time.sleep(600), "fine": lambda c: c}
    frame = sweep(cluster, lambda c: len(c.nodes), what_ifs=what_ifs, timeout=0, **where)
    assert frame.select("value", "error").rows() == [
        (None, "It was still running long after its timeout of 0 s."),
        (3, None),
    ]


def test_the_cluster_goes_to_each_worker_once(cluster, where):
    def marked(c):
        return {"process": os.getpid(), "copy": vars(c._baseline).setdefault("mark", os.urandom(8).hex())}

    frame = sweep(
        cluster, marked, what_ifs={n: cluster.taint("big", f"n={n}:NoSchedule") for n in range(8)}, **where
    )
    assert os.getpid() not in frame["process"]
    assert frame["copy"].n_unique() == frame["process"].n_unique() <= 2


def test_a_slow_start_moves_on_to_processes_and_leaves_none(cluster, monkeypatch):
    here, run = [], job.Job.run
    monkeypatch.setattr(local, "_START_UP", 0.01)
    monkeypatch.setattr(job.Job, "run", lambda *given: here.append(time.sleep(0.02)) or run(*given))
    before = set(psutil.Process().children())
    assert sweep(cluster, lose="node", reuse=False)["verdict"].to_list() == [
        "infeasible",
        "feasible",
        "feasible",
    ]
    assert len(here) <= 1
    assert workers_among(set(psutil.Process().children()) - before) == []


def test_ctrl_c_stops_the_scenarios_on_dask(cluster, client, tmp_path):
    started, stopped = tmp_path / "started", tmp_path / "stopped"

    def spin(_):
        started.touch()
        try:
            while True:
                tick()
                time.sleep(0.01)
        finally:
            stopped.touch()

    threading.Thread(
        target=lambda: wait_for(started.exists, "a start") and signal.raise_signal(signal.SIGINT)
    ).start()
    with pytest.raises(KeyboardInterrupt):
        sweep(cluster, spin, lose="node", client=client, timeout=600)
    wait_for(stopped.exists, "the scenario to stop")
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "podfit" not in str(plugins)


def test_a_dask_cluster_without_workers_is_not_awaited_for_ever(cluster, monkeypatch):
    monkeypatch.setattr(remote, "_WAIT_FOR_A_WORKER", 0.1)
    with LocalCluster(n_workers=0, **LOOPBACK) as dask, Client(dask, set_as_default=False) as client:
        frame = sweep(cluster, lose="node", client=client)
    assert frame["error"].to_list() == ["The Dask cluster has no worker."] * 3


SCRIPT = """
import os, pathlib, time
import podfit as pf

def wait(cluster):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    time.sleep(600)

pf.sweep(pf.generate(nodes=3), wait, lose="node", workers=1, timeout=600)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_script_without_a_main_guard_leaves_no_process_however_it_ends(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    script = subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: list(tmp_path.glob("*.pid")), "a worker")
        children = psutil.Process(script.pid).children(recursive=True)
        workers = workers_among(children)
        script.send_signal(ending)
        # The worker has this pipe too, so it closes only when both have ended.
        _, errors = script.communicate(timeout=30)
    finally:
        script.kill()
    assert [int(file.stem) for file in tmp_path.glob("*.pid")] == [each.pid for each in workers]
    wait_for(lambda: all(map(has_ended, children)), "every process to end")
    assert errors.count("KeyboardInterrupt") == (ending == signal.SIGINT)


def workers_among(processes):
    """Leaves out the resource trackers, which multiprocessing and loky keep until Python exits."""
    return [each for each in processes if "resource_tracker" not in " ".join(each.cmdline())]


def test_functions_defined_in_a_notebook():
    cell = """
import podfit as pf
extra = 2
def size(cluster): return len(cluster.nodes)
what_ifs = {"grown": lambda c: c.add_nodes("general-0", extra)}
pf.sweep(pf.generate(nodes=3), size, what_ifs=what_ifs).row(0)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    NotebookClient(notebook, timeout=120).execute()
    assert notebook.cells[0].outputs[-1]["data"]["text/plain"] == "('grown', 5, None, None)"
