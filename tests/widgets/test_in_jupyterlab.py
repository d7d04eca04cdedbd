"""The explorer in real JupyterLab. Starting a page and a kernel is slow, so one test walks through every flow."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support import build
from tests.support.jupyter import command, jupyter_lab
from tests.widgets.pages import App

NASTY = "</script><b>"
CELLS = (
    "import podfit as pf\nexplorer = pf.explore()\nexplorer",
    "print('edits:', len(explorer.cluster.changes))",
)


@pytest.fixture
def lab(tmp_path):
    with jupyter_lab(tmp_path) as running:
        yield running


def test_from_a_dump_to_a_decision(lab):
    with lab.notebook(*CELLS, theme="dark") as page:
        app = App(page)
        explain_the_example(app)
        edit_and_fix(app)
        the_next_cell_has_the_what_if(app)
        saved = compare_and_save(app)
        upload_a_large_dump_with_nasty_names(app)
        export_the_report(app)
        app.click("Open…")
        app.root.locator("input[type=file]").set_input_files(saved)
        expect(app.edits).to_have_count(3)
        expect(app.verdict).to_have_text("feasible")


def explain_the_example(app):
    app.click("gpu-cluster")
    expect(app.verdict).to_have_text("infeasible")
    app.click_mark(pod="ml/train-2")
    expect(app.details).to_contain_text("ml/train-2 fits on no node")
    expect(app.details).to_contain_text("Deleting the rule")
    app.click_label("h100-a1")
    expect(app.details.get_by_role("row").filter(has_text="gpu-7")).to_contain_text("ecc-errors")
    expect(app.chart.locator(".pf-selected")).to_have_attribute("data-node", "h100-a1")
    ink = app.chart.get_by_text("h100-a1", exact=True).evaluate("label => getComputedStyle(label).fill")
    assert min(map(float, re.findall(r"[\d.]+", ink)[:3])) > 200


def edit_and_fix(app):
    app.field("Nodes").fill("l4-z9")
    app.click("Drain")
    expect(app.alert).to_contain_text("There is no node 'l4-z9'")
    app.pick("Nodes", "zone-a l4", "l4-a1")
    app.click("Drain")
    expect(app.moves).to_contain_text("is newly stranded")
    expect(app.chart.locator("[data-node=l4-a1]").get_by_text("cordoned")).to_be_visible()
    app.click("Find the fewest taints to lift")
    expect(app.root.locator(".pf-fix")).to_contain_text("kubectl")
    app.click("Apply to the what-if")
    expect(app.verdict).to_have_text("feasible")
    app.click_mark(pod="ml/train-2")
    expect(app.details).to_contain_text("ml/train-2 is placed on")
    app.click("Undo")
    expect(app.edits).to_have_count(1)
    app.click("Reset")
    expect(app.edits).to_have_count(0)

    app.click("Taints")
    for count, taint in enumerate(("cpu-c1", "repair-h100-a1-gpu-7"), 1):
        app.root.get_by_role("checkbox", name=taint).click()
        expect(app.root.get_by_role("checkbox", name=taint)).not_to_be_checked()
        expect(app.edits).to_have_count(count)
    app.choose("Reorder device alternatives")
    app.root.get_by_role("combobox", name="Workload with alternatives").fill("train")
    app.page.keyboard.press("Enter")
    app.click("Try later")
    expect(app.edits.last).to_contain_text("try ampere, then hopper")
    app.click("Placement")
    app.click("Claims on devices")
    expect(app.mark(pod="ml/train-2", node="h100-a1")).to_be_visible()
    expect(app.chart.locator("text[data-node=h100-a1]").get_by_text("gpu-7 #2")).to_be_visible()


def the_next_cell_has_the_what_if(app):
    app.page.locator(".jp-Cell .cm-content").last.click()
    command(app.page, "notebook:run-cell")
    expect(app.page.locator(".jp-OutputArea").last).to_contain_text("edits: 3")


def compare_and_save(app):
    app.click("Scenarios")
    app.field("Name this what-if").fill(NASTY)
    app.click("Keep")
    table = app.root.locator(".pf-comparison")
    expect(table.locator("thead th")).to_have_text(["", "Baseline", NASTY])
    expect(table.locator(".podfit-verdict")).to_have_text(["infeasible", "feasible"])
    with app.page.expect_download() as download:
        app.click("Download the scenarios")
    assert download.value.suggested_filename == "podfit-scenarios.json"
    return download.value.path()


def upload_a_large_dump_with_nasty_names(app):
    def upload(text):
        file = {"name": "<b>.json", "mimeType": "application/json", "buffer": text.encode()}
        app.root.locator("input[type=file]").set_input_files(file)

    nodes = [build.node(f"n{i}", zone=NASTY, labels={"pool": "ab"[i % 2]}) for i in range(80)]
    objects = [*nodes, build.node(NASTY, zone=NASTY, labels={"pool": "a"}, taints=[f"{NASTY}:NoSchedule"])]
    objects.append(build.pod(NASTY.replace("/", ""), 99))
    dump = json.dumps({"kind": "List", "items": objects})
    app.click("Open…")
    upload(dump[:500])
    expect(app.alert).to_contain_text("<b>.json")
    # More than the server takes in one message.
    upload(dump.replace("[", "[" + " " * 11 * 2**20, 1))
    expect(app.root.locator(".pf-title")).to_contain_text("<b>.json 81 nodes")

    app.click("Placement")
    app.click_mark(group=f"{NASTY} / a")
    expect(app.chart.get_by_role("button")).to_have_text(["Whole cluster", f"{NASTY} / a"])
    app.settle()
    app.chart.locator("text[data-group*='…']").first.click()
    app.click_label(NASTY)
    expect(app.details).to_contain_text(f"{NASTY} holds 0 pods")
    app.mark(node=NASTY).hover(force=True)
    expect(app.page.locator("#vg-tooltip-element")).to_contain_text(NASTY)
    app.click("Cordon", app.details)
    expect(app.edits).to_have_text([f"Cordon {NASTY}."])
    app.click("Whole cluster")
    expect(app.mark(group=f"{NASTY} / b")).to_be_visible()
    app.root.get_by_role("combobox", name="Find a pod or a node").fill("</scr")
    expect(app.root.get_by_role("listbox").get_by_role("option").first).to_contain_text(NASTY)
    app.page.keyboard.press("Escape")
    for tab, words in (
        ("Explanation", "<script><b>"),
        ("What moved", NASTY),
        ("Taints", NASTY),
        ("Export", NASTY),
    ):
        app.click(tab)
        expect(app.root.locator(".pf-page:visible")).to_contain_text(words)
    expect(app.page.locator(".pf-explorer :is(script, b), #vg-tooltip-element b")).to_have_text(["podfit"])


def export_the_report(app):
    app.field("Format").select_option("Markdown")
    with app.page.expect_download() as download:
        app.click("Download the report")
    assert download.value.suggested_filename == "podfit-report.md"
    assert "does not fit" in download.value.path().read_text()
