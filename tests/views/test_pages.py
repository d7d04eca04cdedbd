"""The report and the notebook's view of an answer, in Chromium."""

import base64
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import podfit as pf
from tests.support.pages import MARKUP, cluster_named, opened

expect.set_options(timeout=30_000)


def drawn(page):
    """Waits for the script to replace every image by its chart."""
    expect(page.locator("figure:not([data-group])")).to_have_count(0)
    return page.locator("figure")


def texts(figure):
    return figure.locator("svg text").all_text_contents()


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
        expect(page.locator("#answer-1")).to_contain_text("kubectl delete devicetaintrule repair-")
        expect(page.locator("#caveats")).to_contain_text("volcano")
        expect(page.locator("#asked")).to_contain_text("cpu-c2")
        assert {"train-2", "h100-a1", "zone-b", "cordoned"} <= set(texts(figure))

        figure.get_by_text("train-0", exact=True).hover()
        expect(page.locator("#vg-tooltip-element")).to_contain_text("ml/train-0 · running on h100-a1")

        label = figure.get_by_text("h100-a1", exact=True)
        expect(label).to_have_css("fill", "rgb(230, 232, 235)")
        page.emulate_media(color_scheme="light")
        expect(label).to_have_css("fill", "rgb(31, 35, 40)")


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
        image = page.locator("img")
        assert image.evaluate("image => image.naturalWidth") > 500
        svg = ElementTree.fromstring(base64.b64decode(image.get_attribute("src").partition(",")[2]))
        assert f"{shown}node" in svg.itertext()
        assert f"{shown}node" in page.locator("area").last.get_attribute("title")


def test_the_guard_notices_a_console_error(browser, tmp_path):
    (file := tmp_path / "broken.html").write_text("<script>console.error('broken')</script>")
    with pytest.raises(AssertionError, match="broken"), opened(browser, file) as page:
        page.title()


def test_the_guard_notices_a_request_for_another_file(browser, tmp_path):
    (tmp_path / "other.css").write_text("")
    (file := tmp_path / "leaky.html").write_text("<link rel=stylesheet href=other.css>")
    with pytest.raises(AssertionError, match="request for"), opened(browser, file) as page:
        page.title()
