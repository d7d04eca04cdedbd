import io
import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from rich.console import Console

import podfit as pf
from podfit.views.render.cells import grid_of, lines_of
from podfit.views.render.plain_data import plain
from podfit.views.render.terminal import show
from tests.support.pages import MARKUP, cluster_named


def test_an_answer_is_data_but_no_truth_value(small):
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(small)
    assert small == pf.check(small._cluster) == pickle.loads(pickle.dumps(small))
    assert small != pf.check(pf.example())


def test_text_has_the_summary_and_the_tables(small):
    lines = repr(small).splitlines()
    assert lines[0] == small.summary
    assert any(line.split()[:3] == ["1", "ml/train-2", "a100-c1"] for line in lines)


def test_showing_does_not_wait_for_altair():
    script = "import sys, podfit as pf; c = pf.example(); c._repr_html_(), repr(pf.check(c))"
    script += "; print('altair' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120) == "False\n"


def test_a_table_is_cut_with_a_note_and_loses_blank_columns():
    frame = pl.DataFrame(
        {"memory_gib": [1234.5, 2.0, 3.0], "ok": [True, False, None], "blank": [None, "", "x"]}
    )
    assert grid_of(frame, 2) == (
        ["memory gib", "ok"],
        [True, False],
        [["1,234.5", "yes"], ["2", "no"]],
        "The first 2 of 3 rows.",
    )


def test_only_a_long_paragraph_is_split_and_never_inside_a_name():
    sentence = "On `a. B`, it needs 1.5 cpu."
    assert lines_of(f"{sentence} {sentence}") == [f"{sentence} {sentence}"]
    assert lines_of(" ".join([sentence] * 20)) == [sentence] * 20


def test_values_become_json():
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    values = [np.True_, np.int64(3), float("inf"), {"b", "a"}, timedelta(minutes=1), moment]
    assert json.dumps(plain(values)) == '[true, 3, null, ["a", "b"], 60.0, "2026-01-02T00:00:00+00:00"]'


def test_a_terminal_obeys_nothing_in_a_name():
    answer = pf.taints_to_lift(pf.from_objects(cluster_named("[blink]\x1b[2J")))
    console = Console(file=(out := io.StringIO()), force_terminal=True, width=400)
    show(console, answer.summary, answer._blocks(), answer.caveats)
    for text in (out.getvalue(), repr(answer)):
        assert r"[blink]\x1b[2Jnode" in text
        assert "\x1b[2J" not in text


def test_a_shell_gets_a_name_as_one_word(tmp_path):
    word = f"{MARKUP} '$HOME' *"
    shown = repr(pf.taints_to_lift(pf.from_objects(cluster_named(word)))).splitlines()
    (command,) = [line for line in shown if line.startswith("kubectl ")]
    script = f"kubectl() {{ printf '%s\\n' \"$@\"; }}\n{command}"
    words = subprocess.check_output(["sh", "-c", script], text=True, cwd=tmp_path, timeout=60).splitlines()
    assert f"{word}node" in words
    assert any(each.startswith(f"{word}key") for each in words)
