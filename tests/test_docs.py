"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import inspect
import re

import pytest

import podfit as pf
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, example in enumerate(examples_in(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)
    assert names["pf"] is pf


def test_links_lead_to_files():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    assert {ROOT / link for page, link in links if page == PAGES[0]} >= set(PAGES[1:])


def test_the_reference_has_every_public_name_and_argument():
    reference = (ROOT / "docs" / "api.md").read_text()
    for name in pf.__all__:
        assert f"`{name}" in reference
        if inspect.isfunction(function := getattr(pf, name)):
            call = re.search(rf"`{name}\((.*?)\)`", reference)
            listed = [
                word.strip().lstrip("*") for word in call[1].split(",") if word.strip() not in ("*", "")
            ]
            assert listed == list(inspect.signature(function).parameters), name
