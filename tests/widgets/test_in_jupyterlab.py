"""The explorer in real JupyterLab. Starting a page and a kernel is slow, so one test walks through every flow."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import build
from tests.support.jupyter import command, jupyter_lab
from tests.widgets.pages import App

NASTY = "</script><b>"
VERSION_1 = Path(__file__).with_name("scenarios-v1.json")
# A question waits while the notebook's folder has a file of its name.
CELLS = (
    """import pathlib, time
import podfit as pf
from podfit.model.clock import tick
from podfit.widgets import solving

def held(question):
    def ask(*given, **options):
        while pathlib.Path(question.__name__).exists():
            time.sleep(0.02)
            tick()
        return question(*given, **options)
    return ask

solving.check, solving.diff = held(pf.check), held(pf.diff)""",
    "explorer = pf.explore(timeout=120)\nexplorer",
    "print('edits:', len(explorer.cluster.changes))",
)


@pytest.fixture
def lab(tmp_path):
    with jupyter_lab(tmp_path) as running:
        yield running


@pytest.mark.timeout(900)
def test_from_a_dump_to_a_decision(lab):
    with lab.notebook(*CELLS, theme="dark") as page:
        app = App(page)
        app.open_example("gpu-cluster")
        expect(page.locator("#filebrowser")).to_be_visible()
        app.root.evaluate("root => root.scrollIntoView({block: 'center'})")
        a_click_is_answered_beside_the_map(app)
        progress_and_cancel_stay_in_sight(app, lab.root / "diff")
        no_key_reaches_jupyterlab(app)
        a_double_click_acts_once(app)
        names_are_typed_and_picked(app)
        a_way_out_is_applied(app)
        an_old_all_clear_goes_at_once(app, lab.root / "check")
        a_manifest_is_pasted_and_a_drain_planned(app)
        saved = compare_and_save(app)
        upload_a_large_dump_with_nasty_names(app)
        export_the_report(app)
        app.click("Open…")
        app.upload("Upload files…", saved)
        expect(app.edits).to_have_count(3)
        expect(app.field("Pods to place")).to_have_value("ml")
        the_next_cell_has_the_what_if(app)
        a_file_of_version_1_opens(app)
        a_queued_job_is_asked_about(app)
        after_a_restart_it_says_to_run_the_cell(app)


def a_click_is_answered_beside_the_map(app):
    expect(app.verdict).to_have_text("infeasible")
    app.click_mark(pod="ml/train-0")
    expect(app.details).to_contain_text("ml/train-0 runs on h100-a1")
    app.expect_in_sight(app.details.locator(".podfit-summary"))
    app.page.mouse.move(0, 0)
    app.field("Find").fill("a100-c1")
    app.page.keyboard.press("Enter")
    expect(app.details.get_by_role("row").filter(has_text="gpu-3")).to_contain_text("firmware")
    app.settle()
    label = app.chart.get_by_text("a100-c1", exact=True)
    app.expect_in_sight(label)
    assert (
        min(map(float, re.findall(r"[\d.]+", label.evaluate("text => getComputedStyle(text).fill"))[:3]))
        > 200
    )


def progress_and_cancel_stay_in_sight(app, hold):
    hold.touch()
    app.field("Nodes").fill("zone-a")
    app.click("Drain")
    expect(app.root.locator(".pf-progress")).to_contain_text("Comparing with the baseline")
    expect(app.button("Cancel")).to_be_visible()
    expect(app.edits).to_contain_text(["zone-a"])
    app.expect_in_sight(
        app.field("What if I"), app.edits, app.summary, app.button("Cancel"), app.chart, app.details
    )
    assert app.chart.bounding_box()["height"] > 250
    app.click("Cancel")
    hold.unlink()
    app.settle()
    expect(app.summary).to_contain_text("zone-a are drained")
    expect(app.details).to_contain_text("a100-c1 holds")
    app.expect_in_sight(app.root)


def no_key_reaches_jupyterlab(app):
    """In JupyterLab `r` makes a cell raw, `dd` deletes it and Shift+Enter runs it again."""
    menu, tab = app.field("What if I"), app.root.get_by_role("tab", name="Map")
    steps = (
        menu.focus,
        app.field("Time limit").focus,
        tab.focus,
        app.summary.click,
        lambda: app.click("Reset"),
    )
    for step in steps:
        step()
        for key in ("r", "d", "d", "Escape", "x", "Shift+Enter", "Escape"):
            app.page.keyboard.press(key)
    app.click("Undo")
    expect(app.edits).to_have_count(1)
    expect(app.page.locator(".jp-CodeCell")).to_have_count(len(CELLS))


def a_double_click_acts_once(app):
    app.choose("Add nodes")
    app.field("Like").fill("cpu-a1")
    app.field("In the zone").fill("zone-d")
    app.button("Add").dblclick(delay=60)
    app.heard()
    expect(app.edits).to_contain_text(["zone-a", "zone-d"])
    assert app.edits.count() == 2
    for button, left in (("Undo", 0), ("Redo", 2)):
        app.button(button).dblclick(delay=60)
        app.heard()
        expect(app.edits).to_have_count(left)
    app.button("Take this edit out").dblclick(delay=60)
    app.heard()
    expect(app.edits).to_have_text([re.compile("zone-d")])
    app.click("Reset")
    app.tab("Taints")
    box = app.root.get_by_role("checkbox", name="cpu-c2")
    box.dblclick(delay=60)
    app.heard()
    expect(box).not_to_be_checked()
    expect(app.edits).to_have_count(1)
    app.click("Undo")
    expect(box).to_be_checked()


def names_are_typed_and_picked(app):
    app.choose("Scale a workload")
    app.field("Workload").fill("ml/train")
    app.click("Scale")
    expect(app.field("Replicas")).to_have_value("3")
    expect(app.notice).to_contain_text("changes nothing")
    app.choose("Taint devices")
    app.field("Devices").fill("train-0 gpu-1")
    app.root.get_by_role("listbox").get_by_role("option", name="used by ml/train-0").click()
    app.field("Effect").select_option("NoExecute")
    app.field("Taint").fill("hot")
    app.page.keyboard.press("Enter")
    expect(app.edits).to_have_text([re.compile("h100-a1/gpu-1.*hot:NoExecute")])
    app.click("Undo")


def a_way_out_is_applied(app):
    app.click("Find a way out")
    ways = app.root.locator(".pf-way")
    expect(ways).to_have_count(4)
    lift = app.root.get_by_role("region", name="Lift taints")
    expect(lift).to_contain_text("Uncordon cpu-c1")
    app.expect_in_sight(*ways.all(), app.button("Apply", lift))
    expect(app.body).not_to_contain_text("protect=")
    app.click("Apply", lift)
    expect(app.verdict).to_have_text("feasible")
    app.click_mark(pod="ml/train-2")
    expect(app.details).to_contain_text("ml/train-2 is placed on")


def an_old_all_clear_goes_at_once(app, hold):
    hold.touch()
    app.choose("Drain nodes")
    app.field("Nodes").fill("h100")
    app.click("Drain")
    expect(app.edits).to_have_count(3)
    expect(app.verdict).to_be_hidden()
    app.click("Cancel")
    expect(app.root).to_contain_text("There is no verdict")
    expect(app.verdict).to_have_count(0)
    hold.unlink()
    app.click("Undo")


def a_manifest_is_pasted_and_a_drain_planned(app):
    app.tab("Rollout")
    earlier = app.body.get_by_text("No rollout is under way")
    expect(earlier).to_be_visible()
    app.field("Manifest").fill(json.dumps(build.workload("web", 1), indent=1))
    expect(earlier).to_be_hidden()
    expect(app.body.get_by_text("not applied yet")).to_be_visible()
    app.click("Apply the manifest")
    expect(app.edits).to_have_count(3)
    expect(app.field("Manifest")).to_have_value("")
    expect(app.body).to_contain_text("default/web")
    app.tab("Drain plan")
    app.field("Nodes to service").fill("cpu-a1")
    app.click("Plan")
    expect(app.chart).to_contain_text("wave 1")


def compare_and_save(app):
    app.tab("Scenarios")
    app.field("Name this what-if").fill(NASTY)
    app.page.keyboard.press("Enter")
    table = app.root.locator(".pf-comparison")
    expect(table.locator(".podfit-verdict")).to_have_text(["infeasible", "feasible"])
    app.field("Pods to place").fill("ml")
    app.page.keyboard.press("Enter")
    app.click("Save over")
    expect(app.notice).to_contain_text("Saved over")
    app.click("Delete")
    app.click("Undo", app.notice)
    expect(table.locator("thead th")).to_have_text(["", "Baseline", NASTY])
    download = app.download("Download the scenarios")
    assert download.suggested_filename == "podfit-scenarios.json"
    return download.path()


def upload_a_large_dump_with_nasty_names(app):
    def upload(text):
        app.upload(
            "Upload files…", {"name": "<b>.json", "mimeType": "application/json", "buffer": text.encode()}
        )

    objects = [build.node("n", zone=NASTY), build.node(NASTY, zone=NASTY, taints=[f"{NASTY}:NoSchedule"])]
    dump = json.dumps({"kind": "List", "items": [*objects, build.pod(NASTY.replace("/", ""), 99)]})
    app.click("Open…")
    upload(dump[:200])
    expect(app.notice).to_contain_text("<b>.json")
    # More than the server takes in one message.
    upload(dump.replace("[", "[" + " " * 11 * 2**20, 1))
    expect(app.root.locator(".pf-title")).to_contain_text("<b>.json2 nodes")
    expect(app.notice).to_contain_text(f"{NASTY} does not apply")

    app.tab("Map")
    app.click_mark(node=NASTY)
    expect(app.details).to_contain_text(f"{NASTY} holds 0 pods")
    app.mark(node=NASTY).hover(force=True)
    expect(app.page.locator("#vg-tooltip-element")).to_contain_text(NASTY)
    app.click("Cordon", app.details)
    expect(app.edits).to_have_text([f"{NASTY} is cordoned"])
    app.field("Find").fill("</scr")
    expect(app.root.get_by_role("listbox").get_by_role("option").first).to_contain_text(NASTY)
    app.page.keyboard.press("Escape")
    for tab, words in (("Explanation", "<script><b>"), ("Taints", NASTY), ("Export", NASTY)):
        app.tab(tab)
        expect(app.body).to_contain_text(words)
        expect(app.page.locator(".pf-explorer :is(script, b:empty), #vg-tooltip-element b")).to_have_count(0)


def export_the_report(app):
    app.field("Format").select_option("Markdown")
    app.field("Title").fill("Tuesday")
    download = app.download("Download the report")
    assert download.suggested_filename == "podfit-report.md"
    assert download.path().read_text().startswith("# Tuesday")


def the_next_cell_has_the_what_if(app):
    app.page.locator(".jp-Cell .cm-content").last.click()
    command(app.page, "notebook:run-cell")
    expect(app.page.locator(".jp-OutputArea").last).to_contain_text("edits: 3")


def a_file_of_version_1_opens(app):
    app.click("Open…")
    app.upload("Upload files…", VERSION_1)
    expect(app.edits).to_have_text(["n2 is removed"])
    app.tab("Scenarios")
    table = app.root.locator(".pf-comparison")
    expect(table.locator("thead th")).to_contain_text([NASTY, "grow", "shrink"])
    expect(table.get_by_role("row", name="Verdict")).to_contain_text(
        re.compile("Does not applyfeasibleinfeasible$")
    )


def a_queued_job_is_asked_about(app):
    app.click("Open…")
    app.open_example("training")
    app.tab("Groups")
    row = app.body.get_by_role("row", name="research/llama")
    expect(row).to_contain_text("waits in Kueue's queue")
    app.click("Would it start?", row)
    expect(row).to_contain_text("in its queue: ")
    expect(app.summary).to_contain_text("research/llama")
    expect(app.body).to_contain_text("Quotas")


def after_a_restart_it_says_to_run_the_cell(app):
    app.page.evaluate("() => { window.jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")
    expect(app.page.get_by_text("Run the cell again")).to_be_visible()
    icons = app.page.locator(".jupyter-widgets-disconnected").evaluate_all(
        "all => all.map((each) => getComputedStyle(each, '::before').display)"
    )
    assert set(icons) == {"none"}
    assert (
        NASTY in json.loads(app.download("Download the edits and scenarios").path().read_text())["scenarios"]
    )
    expect(app.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
