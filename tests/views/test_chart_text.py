"""In a real browser, whose fonts are not those that Vega measured, every chart's text stays apart and inside."""

import json

import pytest
import vl_convert

import podfit as pf
from podfit.views.answer import blocks_of
from podfit.views.blocks import Picture
from podfit.views.charts.offline import drawn
from podfit.views.charts.plot import PAGE_WIDTH
from podfit.views.charts.theme import themed
from podfit.views.charts.vega import spec_of
from tests.support import build, pages

PHONE = 330
PADDING = 14
FAULTS = """() => [...document.querySelectorAll("figure")].flatMap((figure) => {
  const frame = figure.querySelector("svg").getBoundingClientRect();
  const shown = [...figure.querySelectorAll("text")]
    .filter((text) => text.textContent && text.getAttribute("opacity") != "0");
  const boxes = shown.map((text) => [text.textContent, text.getBoundingClientRect()]);
  const faults = frame.width > Number(figure.dataset.most) ? [`is ${frame.width} wide`] : [];
  boxes.forEach(([words, a], index) => {
    if (a.left < frame.left || a.right > frame.right || a.top < frame.top || a.bottom > frame.bottom)
      faults.push(`clips "${words}"`);
    for (const [other, b] of boxes.slice(0, index))
      if (Math.min(a.right, b.right) > Math.max(a.left, b.left)
        && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top) + 2)
        faults.push(`has "${words}" on "${other}"`);
  });
  return faults.map((fault) => `${figure.title} ${fault}`);
})"""
COVERED = """() => [...document.querySelectorAll("[aria-label*='unusable'], [aria-label*='tainted']")]
  .filter((cell) => cell.tagName == "path").filter((cell) => {
    const box = cell.getBoundingClientRect();
    return [0, 1, 2, 3, 4].some((step) => document.elementFromPoint(box.x + 9 + step, box.y + 5) != cell);
  }).map((cell) => cell.ariaLabel)"""


def wide_names():
    word = "WWW-mmm-</text><b>-集群-" * 3
    pods = [build.pod(f"{n}{word}", 9) for n in range(5)]
    return pf.from_objects([*pages.cluster_named(word), *pods])


def answers():
    """One answer for each chart that there is."""
    example, many = pf.example(), pf.generate(seed=1, nodes=60, gpu_share=0.7, pending=12, tainted=0.05)
    few = pf.generate(seed=2, nodes=8, pending=0, utilisation=0.3)
    bare = pf.from_objects([build.node("a"), build.workload("w", 2, 3)])
    return [
        (pf.check(example), None),
        (pf.check(wide_names()), None),
        (pf.simulate(many), ("Map", "Utilisation")),
        (pf.diff(example, example.remove_nodes("cpu-a1").drain("l4-a1")), ("Map", "Before")),
        (pf.taints_to_lift(example), ("Taints",)),
        (pf.drain_plan(few, few.nodes["node"].to_list()[:4]), ("Map", "Timeline", "What")),
        (pf.nodes_to_add(bare), ("Cost",)),
        (pf.headroom(few, "default/api"), None),
        (pf.evictions(example.taint("h100-a1", "repair:NoExecute")), ("Timeline",)),
        (pf.rollout(bare, build.workload("w", 2, 1)), None),
        (pf.races(pf.example("nominations")), ("Slow",)),
        (pf.taint_study(pf.example("packed"), levels=[0.4, 0.9], trials=1), None),
    ]


def every_chart():
    for answer, titles in answers():
        shown = [block for block in blocks_of(answer) if isinstance(block, Picture)]
        pictures = [each for picture in shown for each in (picture, *picture.on_request)]
        chosen = [picture for picture in pictures if picture.title.startswith(titles or "")]
        assert len(chosen) >= len(titles or "1"), answer.question
        yield from ((f"{answer.question[:12]}: {picture.title}", picture.draw()) for picture in chosen)


def page_of(figures, file):
    body = "".join(
        f'<figure title={json.dumps(title)} data-most="{width + PADDING}">{vl_convert.vegalite_to_svg(spec)}</figure>'
        for title, width, spec in figures
    )
    file.write_text(f'<meta charset="utf-8">{body}', encoding="utf-8")
    return file


def test_no_text_leaves_its_chart_or_lies_on_other_text(browser, tmp_path):
    figures = [
        (f"{title} at {width}", width, themed(chart.draw(None, width).spec))
        for title, chart in every_chart()
        for width in (PAGE_WIDTH, PHONE)
    ]
    with pages.opened(browser, page_of(figures, tmp_path / "charts.html")) as page:
        assert page.evaluate(FAULTS) == []
        assert page.locator("b").count() == 0
        page.add_style_tag(content="text { font-size: 20px }")
        assert {fault.split('"')[0].split()[-1] for fault in page.evaluate(FAULTS)} >= {"clips", "has"}


@pytest.mark.parametrize(
    ("name", "outlined"), [("h100-a1", 1), ("ml/train-0", 4 + 1), ("ml/train", 8 + 2 + 8 + 1)]
)
def test_find_outlines_the_name_and_patterns_let_the_pointer_through(browser, tmp_path, name, outlined):
    picture = next(block for block in blocks_of(pf.check(pf.example())) if isinstance(block, Picture))
    figure = ("map", PAGE_WIDTH, spec_of(drawn(picture, find=name)))
    with pages.opened(browser, page_of([figure], tmp_path / "map.html")) as page:
        assert page.locator('.mark-rect [stroke="currentColor"]').count() == outlined
        assert page.evaluate(COVERED) == []
