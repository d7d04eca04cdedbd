"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import inspect
import re
import sys

import pytest
from typer.main import get_command

import podfit as pf
from podfit import cli
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
START = ROOT / "docs" / "start.md"


def examples_in(page):
    """Each Python block, with the text block that directly follows it, if there is one."""
    pattern = r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links_in(page):
    """The file and the anchor of each link into the project."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (example, quoted) in enumerate(examples_in(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)
        assert quoted in capsys.readouterr().out
    assert names["pf"] is pf


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    links = links_in(page)
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links if anchor and anchor not in anchors_in(file)] == []


def commands_in(page):
    """Each command of the console blocks, with the lines that are quoted from its output."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [part.splitlines() for block in blocks for part in block.split("$ ")[1:]]


@pytest.mark.parametrize("lines", commands_in(START), ids=lambda lines: lines[0])
def test_each_job_goes_from_a_dump_to_the_answer_that_is_quoted(lines, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, name in {"yaml": "change.yaml", "csv": "prices.csv"}.items():
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", START.read_text(), re.DOTALL)[1])
    command, *quoted = lines
    example = re.search(r"--example (\S+)", command)
    pf.example(example[1]).save("cluster.json")
    monkeypatch.setattr(sys, "argv", command.replace(example[0], "cluster.json").split())
    with pytest.raises(SystemExit) as stop:
        cli.main()
    printed = "".join(capsys.readouterr())
    assert stop.value.code in (0, 1)
    assert [line for line in quoted if line not in printed] == [] != quoted


def test_the_readme_gives_commands_that_exist():
    commands = re.findall(
        r"(?:^|`)podfit (\S+) (-o|cluster\.json)([^`#\n]*)", PAGES[0].read_text(), re.MULTILINE
    )
    assert len(commands) >= 10
    for name, first, rest in commands:
        get_command(cli.app).commands[name].make_context(name, [first, *rest.split()])


def test_the_readme_links_to_every_page():
    assert {file for file, _ in links_in(PAGES[0])} >= set(PAGES[1:])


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
