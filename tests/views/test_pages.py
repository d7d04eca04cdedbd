"""The report and the notebook's view of an answer, in Chromium."""

import base64
import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import podfit as pf
from tests.support.pages import MARKUP, cluster_named, opened

expect.set_options(timeout=30_000)

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 700}
A4 = {"width": 703, "height": 1031}
"""The pixels within the margins."""


def drawn(page):
    """Waits for the script to replace every image by its chart."""
    expect(page.locator("figure:not([data-group])")).to_have_count(0)
    return page.locator("figure")


def texts(figure):
    return figure.locator("svg text").all_text_contents()


def overflowing(page, selector):
    """The starts of the elements whose content is wider than they are."""
    return page.locator(selector).evaluate_all(
        "all => all.filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1)"
        ".map(each => each.outerHTML.slice(0, 80))"
    )


def squeezed(text):
    return "".join(text.split())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    what_if = (
        pf.example()
        .remove_nodes("cpu-c2")
        .apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "guest"}}
            | {"spec": {"schedulerName": "volcano", "containers": [{"name": "main"}]}}
        )
    )
    return pf.report(what_if, tmp_path_factory.mktemp("report") / "report.html")


def test_a_report_reads_from_the_verdict_down(browser, report):
    with opened(browser, report, color_scheme="dark") as page:
        figure = drawn(page).first
        expect(page.locator("header .podfit-verdict")).to_have_text("infeasible")
        assert page.locator("h2").all_text_contents() == [
            "Can all pending pods be placed together?",
            "Which fewest taints must go for all to fit?",
            "Ways out",
            *("Charts", "Caveats", "What was asked"),
        ]
        expect(page.locator("#to-do")).to_contain_text("kubectl delete devicetaintrule repair-")
        expect(page.locator("#caveats")).to_contain_text("volcano")
        expect(page.locator("#asked")).to_contain_text("cpu-c2")
        assert {"train-2", "h100-a1", "zone-b", "cordoned"} <= set(texts(figure))

        figure.get_by_text("train-0", exact=True).hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text("h100-a1 · ml/train-0 · 4 GPUs in use")

        label = figure.get_by_text("h100-a1", exact=True)
        expect(label).to_have_css("fill", "rgb(230, 232, 235)")
        page.emulate_media(color_scheme="light")
        expect(label).to_have_css("fill", "rgb(31, 35, 40)")


def test_the_first_screen_stands_alone(browser, report):
    with opened(browser, report, viewport=LAPTOP) as page:
        drawn(page)
        wanted = {
            "#about": "the synthetic example gpu-cluster, with 10 nodes",
            ".supposed": "If cpu-c2 is removed, and Pod default/guest is applied",
            ".podfit-summary": "can be placed, and no more",
            "#to-do pre": "kubectl uncordon cpu-c1",
            "#what-if pre": "kubectl drain cpu-c2",
            "#map svg": "h100-a1",
        }
        for selector, words in wanted.items():
            expect(page.locator(selector).first).to_contain_text(words)
            expect(page.locator(selector).first).to_be_in_viewport(ratio=0.5)
        assert page.locator("main").inner_text().count("can be placed, and no more") == 1


@pytest.mark.parametrize("scripts", [True, False])
def test_on_a_phone_charts_can_be_read_and_only_tables_scroll_sideways(browser, report, scripts):
    with opened(browser, report, viewport=PHONE, java_script_enabled=scripts) as page:
        if scripts:
            drawn(page)
        assert overflowing(page, "html, main *:not(.podfit-table, figure *)") == []
        scales = page.locator("figure :is(svg, img)").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().width"
            " / (each.naturalWidth ?? each.viewBox.baseVal.width))"
        )
        assert len(scales) > 1
        assert min(scales) > 0.9


@pytest.fixture(scope="module")
def runbook(tmp_path_factory):
    """A drain plan, with long commands and a folded table, and its report."""
    cluster = pf.generate(seed=1, nodes=12, utilisation=0.2, pending=0)
    answer = pf.drain_plan(cluster, cluster.nodes["node"].to_list(), surge=1)
    return answer, pf.report(answer, tmp_path_factory.mktemp("runbook") / "report.html")


@pytest.mark.parametrize("scripts", [True, False])
def test_on_a4_nothing_is_cut_off_or_folded_away(browser, runbook, scripts):
    answer, file = runbook
    with opened(browser, file, viewport=A4, java_script_enabled=scripts) as page:
        if scripts:
            drawn(page)
        folded = page.locator("details:not([open]) tbody tr").last.text_content()
        page.emulate_media(media="print")
        assert overflowing(page, "html, main *:not(figure *)") == []
        paper = PdfReader(io.BytesIO(page.pdf(format="A4")))
    text = squeezed("".join(sheet.extract_text() for sheet in paper.pages))
    assert squeezed(folded) in text
    lines = [line for command in answer.commands for line in command.splitlines()]
    assert [line for line in lines if squeezed(line) not in text] == []
    assert all(name in squeezed(paper.pages[0].extract_text()) for name in answer.waves["node"])


def test_a_search_marks_any_node_or_pod_on_the_map_and_in_the_tables(browser, tmp_path):
    cluster = pf.generate(seed=1, nodes=300, pending=210, utilisation=0.4)
    answer = pf.check(cluster)
    placed, home = answer.placements.select("pod", "node").row(-1)
    running, host = cluster.pods.filter(state="running").select("pod", "node").row(-1)
    with opened(browser, pf.report(answer, tmp_path / "report.html"), viewport=LAPTOP) as page:
        figure, search, rows = drawn(page).first, page.get_by_role("searchbox"), page.locator("tr.found")
        assert placed not in page.locator("#answer-0").inner_text()
        for typed, name, node in [
            (placed, placed, home),
            (f" {host.upper()}", host, host),
            (running, running, host),
        ]:
            search.fill(typed)
            expect(figure).to_have_attribute("data-found", name)
            expect(page.get_by_role("status")).to_contain_text(node)
            # A pod that has no mark of its own is marked by its node.
            outlined = figure.locator(f'path[stroke-width="2"][aria-label*="{name}"]')
            if not outlined.count():
                outlined = figure.locator(f'path[stroke-width="2"][aria-label^="{node} "]')
            expect(outlined.first).to_be_in_viewport()
            assert node in texts(figure)
            expect(rows).to_have_count(sum(name in row for row in answer.placements.iter_rows()))
        search.fill("no-such-thing")
        expect(page.get_by_role("status")).to_have_text("No node or pod has that in its name.")
        expect(figure).to_have_attribute("data-group", "")


def test_under_a_limit_on_memory_only_the_still_pictures_are_lost(browser, tmp_path):
    # The script has no main guard, like most that people write.
    (tmp_path / "script.py").write_text(
        "import psutil, podfit as pf\n"
        "answer = pf.check(pf.example('alternatives'))\n"
        "print(answer._repr_html_(), answer.chart()._repr_mimebundle_()['text/plain'])\n"
        "pf.report(answer, 'report.html')\n"
        "assert not psutil.Process().children()\n"
    )
    command = ["sh", "-c", 'ulimit -v 8000000 && exec "$0" script.py', sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200, check=True)
    why = "has no still picture, since the chart renderer could not reserve its memory"
    assert (done.stdout.count(why), done.stderr) == (2, "")
    assert why in (tmp_path / "report.html").read_text()
    with opened(browser, tmp_path / "report.html") as page:
        assert set(pf.example("alternatives").nodes["node"]) <= set(texts(drawn(page).first))


def test_without_scripts_the_charts_are_images(browser, report):
    with opened(browser, report, java_script_enabled=False) as page:
        expect(page.get_by_role("img", name="Map of the").first).to_be_visible()


def test_a_click_opens_a_group_and_the_trail_leads_back(browser, grouped, tmp_path):
    nodes = grouped._cluster.nodes
    everyone, members = set(nodes["node"]), set(nodes.filter(zone="zone-a", pool="h100")["node"])
    with opened(browser, pf.report(grouped, tmp_path / "report.html")) as page:
        figure = drawn(page).first
        assert not everyone & set(texts(figure))
        figure.get_by_text("h100", exact=True).first.click()
        expect(figure).to_have_attribute("data-group", "zone-a / h100")
        assert everyone & set(texts(figure)) == members

        figure.get_by_role("button", name="All").click()
        expect(figure).to_have_attribute("data-group", "")
        figure.get_by_label("Open a group").select_option("zone-b / l4")
        expect(figure).to_have_attribute("data-group", "zone-b / l4")
        assert everyone & set(texts(figure)) == set(nodes.filter(zone="zone-b", pool="l4")["node"])


def test_a_name_stays_text_in_a_report(browser, tmp_path):
    cluster = pf.from_objects(cluster_named())
    with opened(browser, pf.report(cluster, tmp_path / "report.html", title=MARKUP)) as page:
        figure = drawn(page).first
        assert page.title() == MARKUP
        expect(page.locator("#answer-0")).to_contain_text(f"default/{MARKUP}pending")
        figure.get_by_text(f"{MARKUP}node", exact=True).hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text(f"{MARKUP}zone")
        page.get_by_role("searchbox").fill(MARKUP)
        expect(page.get_by_role("status")).to_contain_text(f"The node {MARKUP}node: {MARKUP}zone")
        page.get_by_role("button", name=f"default/{MARKUP}pending").click()
        expect(figure).to_have_attribute("data-found", f"default/{MARKUP}pending")
        expect(page.locator("tr.found")).to_contain_text(f"default/{MARKUP}pending")
        expect(page.locator("b")).to_have_count(0)


def test_a_name_stays_text_in_a_notebook(browser, tmp_path):
    word = f'{MARKUP}" role="&\x1b'
    cluster, shown = pf.from_objects(cluster_named(word)), word.replace("\x1b", r"\x1b")
    edited = cluster.cordon(f"{word}node")
    views = [pf.fit(cluster, f"default/{word}pending"), pf.diff(cluster, edited), edited, edited.changes]
    file = tmp_path / "cell.html"
    file.write_text("<meta charset=utf-8>" + "".join(view._repr_html_() for view in views), encoding="utf-8")
    with opened(browser, file) as page:
        expect(page.locator(".podfit-summary").first).to_contain_text(f"default/{shown}pending")
        expect(page.locator("script, .podfit b, b b")).to_have_count(0)
        image = page.get_by_alt_text("Reasons by node")
        assert image.evaluate("image => image.naturalWidth") > 500
        svg = ElementTree.fromstring(base64.b64decode(image.get_attribute("src").partition(",")[2]))
        assert f"{shown}node" in svg.itertext()
        assert f"{shown}node" in page.locator(
            f'map[name="{image.get_attribute("usemap")[1:]}"] area'
        ).last.get_attribute("title")


def test_the_guard_notices_a_console_error(browser, tmp_path):
    (file := tmp_path / "broken.html").write_text("<script>console.error('broken')</script>")
    with pytest.raises(AssertionError, match="broken"), opened(browser, file) as page:
        page.title()


def test_the_guard_notices_a_request_for_another_file(browser, tmp_path):
    (tmp_path / "other.css").write_text("")
    (file := tmp_path / "leaky.html").write_text("<link rel=stylesheet href=other.css>")
    with pytest.raises(AssertionError, match="request for"), opened(browser, file) as page:
        page.title()
