"""Every notebook runs in a real kernel, and its finding rests on facts that are checked in that kernel."""

import inspect
import json
import os
import re
import secrets
import sys
import sysconfig
from contextlib import contextmanager
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

from podfit.cli.lab import NOTEBOOKS
from tests.support import pages
from tests.support.jupyter import PATIENCE_MS, wait_until_serving, watch
from tests.support.needs import ROOT
from tests.support.processes import free_ports, started, wait_for

NAMES = sorted(file.name for file in (ROOT / "notebooks").glob("*.ipynb"))
UNDECIDED = re.compile(r"\bunknown\b(?!-)|time ran out|not proved", re.IGNORECASE)
RAW = re.compile(r"shape: \(|\A['\"]|\A\w+Path\(")


# Each of these is sent to the notebook's kernel, and takes its variables by name.
def tour(today, fix, change, explorer, cluster, **_):
    assert (today.verdict, len(today.unplaced)) == ("infeasible", 2)
    assert (fix.verdict, len(fix.taints), fix.optimal) == ("feasible", 2, True)
    assert change.stranded.select("pod", "before").rows() == [("serving/inference-6d9f7-h2kxp", "l4-a1")]
    assert explorer.cluster.pods.equals(cluster.pods)


def pending_pod(now, near_misses, scheduler, fix, purchases, **_):
    assert now.feasible_nodes == []
    assert set(near_misses["node"]) == {"a100-c1", "h100-a1", "h100-b1"}
    assert scheduler.finished
    assert "ml/train-2" in scheduler.unplaced
    assert (fix.verdict, len(fix.taints), fix.optimal) == ("feasible", 1, True)
    assert dict(purchases.select("scenario", "verdict").rows()) == {
        "a100": "feasible",
        "h100": "feasible",
        "cpu": "infeasible",
        "l4": "infeasible",
    }


def alternatives(best, scheduler, trials, **_):
    assert (best.unplaced, best.optimal) == ([], True)
    assert scheduler.avoidable == ["ml/pretrain-new-1"]
    # The prose says that spreading can outweigh the rank.
    won, lost = scheduler.scores.filter(pod="ml/embed-new-2").sort("chosen", descending=True).rows(named=True)
    assert won["devices"] < lost["devices"]
    assert won["spread"] > lost["spread"]
    assert trials["placed"].to_list() == [3, 3, 4]


def taints(fewest, groups, cheapest, keep, at_once, singly, **_):
    assert (len(fewest.taints), fewest.optimal) == (2, True)
    assert sorted(len(each) for group in groups for each in group.sets()) == [2, 2, 2, 2, 3, 3]
    assert (cheapest.cost, cheapest.optimal) == (2, True)
    assert keep.needless.is_empty()
    assert at_once.pods.select("preview", "outcome").rows() == [(True, "no place")]
    assert singly.select("pods", "placed").rows() == [(1, 1), (0, 0)]


def losses(drains, zones, outage, plan, scheduler, zones_after, **_):
    assert drains.filter(verdict="infeasible")["node"].to_list() == ["medium-4"]
    assert zones["newly_unplaced"].to_list() == [["shop/db-0"], [], []]
    # The prose says that a zone that stays listed holds back replicas for which there is room.
    assert any(pod.startswith("shop/web") for pod in outage.unplaced)
    assert (len(plan.removable_nodes), plan.optimal, len(plan.baseline_nodes)) == (7, True, 4)
    assert scheduler.unplaced == []
    assert set(zones_after["verdict"]) == {"infeasible"}


def soft_taints(plain, steered, pod, favourite, study, **_):
    before, after = (
        run.scores.filter(pod=pod, node=favourite).row(0, named=True) for run in (plain, steered)
    )
    assert (before["chosen"], after["chosen"]) == (True, False)
    assert after["taints"] < before["taints"]
    assert study.finished
    none, soft, _ = study.results.filter(level=0.3).rows(named=True)
    assert soft["share"] < none["share"] / 4
    none, soft, hard = study.results.filter(level=0.9).rows(named=True)
    assert none["share"] / 2 < soft["share"] < none["share"]
    assert abs(soft["pending"] - none["pending"]) < 0.5 < hard["pending"] - soft["pending"]


def nominations(now, scheduler, stale, today, answers, **_):
    assert now.feasible_nodes == []
    assert "nominated" in now.reasons.filter(node="ssd-1")["reason"][0]
    assert scheduler.unplaced == []
    assert scheduler.nominations.filter(pod="batch/etl")["event"].to_list() == ["cleared"]
    assert stale.select("pod", "nominated", "node").rows() == [("batch/report", "general-0", "general-1")]
    assert set(today.traces["race"]) == {"slow binding", "late choice"}
    assert set(answers["heeding nominations"].traces["race"]) == {"late choice"}
    assert set(answers["tainting first"].traces["race"]) == {"slow binding"}
    both = answers["heeding nominations and tainting first"]
    assert (both.verdict, both.exhaustive) == ("safe", True)


def own_constraints(pf, cluster, as_it_is, free, ruled, elsewhere, risky, **_):
    assert as_it_is.verdict == pf.check(cluster).verdict == "infeasible"
    assert len(free.taints) == len(pf.taints_to_lift(cluster).taints) == 2
    assert len(ruled.taints) == len(pf.taints_to_lift(cluster, protect=risky, first_choice=True).taints) == 3
    assert risky not in ruled.taints["target"]
    assert "gpu/hopper" in ruled.devices["request"]
    assert elsewhere.verdict == "infeasible"


def queued_job(cluster, now, line, later, together, **_):
    assert now.verdict == "infeasible"
    assert line.queued["status"].to_list() == ["room", "quota", "never"]
    assert line.queued["preempts"].to_list() == [[], ["research/sweep"], []]
    # The prose says that the idle nodes are in different racks.
    assert cluster.nodes.filter(pool="h100", gpus_free=8)["node"].to_list() == ["h100-2c", "h100-3c"]
    assert later.placements["node"].sort().to_list() == ["h100-3a", "h100-3c"]
    assert "queue-order" in {caveat.code for caveat in together.caveats}


def making_room(today, room, options, after, **_):
    assert today.verdict == "infeasible"
    assert (room.cost, room.optimal, room.confirmed) == (4, True, True)
    assert options["gpus"].to_list() == [4, 7, None, 2]
    assert after.pods.filter(state="pending").is_empty()


def rolling_upgrade(plan, surged, **_):
    assert (plan.verdict, len(plan.blocked), plan.wave_count, plan.optimal) == ("infeasible", 4, 3, True)
    assert plan.at_risk.is_empty()
    assert (surged.wave_count, surged.optimal) == (2, True)


def new_nodes(pf, workload, today, cheapest, fewest, safe, **_):
    assert today.verdict == "infeasible"
    assert (cheapest.cost, cheapest.optimal, cheapest.baseline_cost) == (0.51, True, 0.53)
    assert pf.check(cheapest.cluster, pods=workload).verdict == "feasible"
    assert (fewest.cost, fewest.optimal) == (2, True)
    assert (safe.verdict, safe.unplaced) == ("infeasible", ["shop/db-0"])


# By the notebook's number: its facts, and what its finding must say.
FINDINGS = {
    "01": (tour, ["Neither of the 2", "Lifting 2 taints", "h2kxp` is newly stranded"]),
    "02": (pending_pod, ["leaves it pending", "taint of `repair-", "in the pool `a100` or `h100`"]),
    "03": (
        alternatives,
        [
            "finetune-new-1` takes `gpu/ampere`",
            "that:** all together.",
            "fewer:** ml/finetune alone; ml/embed alone.",
        ],
    ),
    "04": (
        taints,
        [
            "at once would strand `serving/inference-",
            "time:** No pod is stranded",
            "6 minimal sets",
            "`cpu-c2`, `repair-h100-a1-gpu-7`",
        ],
    ),
    "05": (
        losses,
        [
            "Draining `medium-4` would",
            "Draining `small-5` is feasible, but disruptive",
            "Removing `zone-a` would",
            "method removes 4",
            "`zone-b` or `zone-c` would",
        ],
    ),
    "06": (
        soft_taints,
        ["33% utilisation, the soft taint works", "91% utilisation, the soft taint does not"],
    ),
    "07": (
        nominations,
        [
            "and lands on `general-1`",
            "lag:** heeding nominations and tainting first.",
            "soft taint; both, but with 10 s",
        ],
    ),
    "08": (
        own_constraints,
        [
            "stays:** All the pods fit with 3",
            "rules:** All the pods fit with 2",
            "`h100-b1`. No other node can",
        ],
    ),
    "09": (
        queued_job,
        ["has quota and no room", "`product/distill` can never", "turn:** `research/finetune` can start"],
    ),
    "10": (
        making_room,
        ["Moving 3 pods (4 GPUs)", "would restart 4 GPUs", "above:** Lifting 1 taint and moving 1 pod"],
    ),
    "11": (
        rolling_upgrade,
        ["4 of 14 nodes can never", "no pod is stranded", "spare node:** 2, against 3 with none"],
    ),
    "12": (new_nodes, ["3 new nodes at a cost of 0.51", "spend 0.53", "after the loss of `zone-a`"]),
}


def read(name):
    return nbformat.read(ROOT / "notebooks" / name, as_version=4)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Jupyter and IPython then read no settings or kernels of the user's, and leave nothing behind."""
    for name in [name for name in os.environ if name.startswith(("JUPYTER", "IPYTHON", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def test_the_package_has_each_notebook_and_each_has_a_finding():
    assert sorted(file.name for file in NOTEBOOKS.glob("*.ipynb")) == NAMES
    assert [name[:2] for name in NAMES] == list(FINDINGS)


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_saved_without_outputs_and_its_links_lead_somewhere(name):
    notebook = read(name)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    links = {link for cell in notebook.cells for link in re.findall(r"\]\((.+?\.ipynb)\)", cell.source)}
    assert links <= set(NAMES)
    if name == NAMES[0]:
        assert links == set(NAMES[1:])


def test_the_tour_gets_the_kinds_that_the_manual_does():
    tour = ",".join(re.findall(r"^kinds=(?:\$kinds,)?(.*)", read(NAMES[0]).cells[0].source, re.MULTILINE))
    [manual] = re.findall(r"kubectl get -A -o json (\S+) > dump.json", (ROOT / "docs/input.md").read_text())
    assert sorted(tour.split(",")) == sorted(manual.split(","))


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_runs_and_its_output_supports_its_finding(name, home):
    facts, phrases = FINDINGS[name[:2]]
    notebook = read(name)
    finding = notebook.cells[-1]
    notebook.cells.append(
        nbformat.v4.new_code_cell(f"{inspect.getsource(facts)}\n{facts.__name__}(**globals())")
    )

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": home}}).execute()

    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        assert output.get("name") != "stderr", output.text
        data = output.get("data", {})
        text = output.get("text", "") + data.get("text/plain", "") + data.get("text/markdown", "")
        assert not UNDECIDED.search(text), text
        assert not re.search(r"""(src|href)=["']?(https?:)?//""", data.get("text/html", ""))
        assert not RAW.search(data.get("text/plain", "")), "a raw frame, string or path"
    [shown] = finding.outputs
    assert [phrase for phrase in phrases if phrase not in shown.data["text/markdown"]] == []
    assert (
        (home / "podfit-report.html").exists()
        == ("](podfit-report.html)" in str(notebook))
        == (facts is tour)
    )


# What a reader would write in the first cell, for the dump of a real control plane.
OWN_NAMES = {
    "01": {"node": "gpu-node-1"},
    "02": {"pod": "ml/train"},
    "03": {"workload": "ml/train", "proposals": {"ml/train": ["hopper"]}},
    "04": {"node": "gpu-node-1"},
    "05": {"node": "gpu-node-1"},
    "06": {"workload": "default/web", "replicas": 12},
    "07": {"pod": "ml/train"},
    "08": {"pod": "ml/train", "alternative": "hopper", "risky": "repair-gpu-node-1-gpu-6"},
    "09": {"job": "ml/train", "others": [], "finishing": "default/web"},
    "10": {"job": "ml/train"},
    "11": {},
    "12": {"workload": "default/web", "replicas": 12},
}


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_takes_another_dump_with_only_its_first_cell_changed(name, shared, tmp_path, monkeypatch):
    (tmp_path / "cluster.json").symlink_to(shared / "dumps/gpu-cluster.json")
    monkeypatch.chdir(tmp_path)
    first, *middle, last = (cell.source for cell in read(name).cells if cell.cell_type == "code")
    first, changed = re.subn(r"pf\.example\(.*# Yours: ", "", first)
    assert changed == 1
    variables = {}
    exec(first, variables)
    variables |= OWN_NAMES[name[:2]]
    for source in middle:
        exec(source, variables)
    exec(last.replace("\nMarkdown(", "\nfinding = Markdown("), variables)
    assert variables["finding"].data.count("- **") >= 2
    assert not UNDECIDED.search(variables["finding"].data)


@contextmanager
def podfit_lab(home):
    [port], environment = free_ports(1), os.environ | {"JUPYTER_TOKEN": secrets.token_hex(16)}
    environment["PATH"] = os.defpath
    command = [sys.executable, "-m", "podfit", "lab", "--no-browser", f"--port={port}"]
    with started(command, home / "lab.log", cwd=home, env=environment) as server:
        wait_until_serving(server)
        [running] = home.rglob(f"jpserver-{server.popen.pid}.json")
        yield SimpleNamespace(**json.loads(running.read_text()))


def test_podfit_lab_copies_the_notebooks_and_opens_the_tour_on_loopback(home):
    with pages.browser() as browser, podfit_lab(home) as lab:
        assert lab.hostname == "127.0.0.1"
        for name in NAMES:
            assert (home / "podfit-notebooks" / name).read_bytes() == (ROOT / "notebooks" / name).read_bytes()
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        problems = watch(page)
        assert page.request.get(f"{lab.url}api/contents").status == 403

        page.goto(f"{lab.url}?token={lab.token}")
        page.get_by_role("heading", name="A tour of podfit").wait_for()
        assert page.locator(".jp-DirListing-itemText").all_inner_texts() == NAMES
        assert not problems

        # The tour tells its reader to run podfit in a terminal.
        made = page.request.post(f"{lab.url}api/terminals?token={lab.token}").json()
        socket = f"ws://127.0.0.1:{lab.port}/terminals/websocket/{made['name']}"
        typed = json.dumps(["stdin", f"command -v podfit > {home}/found.txt; touch {home}/done\r"])
        page.evaluate(
            "([to, typed]) => { const socket = new WebSocket(to); socket.onopen = () => socket.send(typed) }",
            [socket, typed],
        )
        wait_for((home / "done").exists, "the terminal")
        assert (home / "found.txt").read_text() == f"{sysconfig.get_path('scripts')}/podfit\n"
