"""Programs written against the first release keep working, and what it saved opens whole."""

import gzip
import json

import pytest

import podfit as pf
from tests.release import record
from tests.test_cli import run  # noqa: F401

RECORDED = json.loads(gzip.decompress(record.RECORD.read_bytes()))
WIDER_DEFAULTS = {f"{name}(keyword: strategy = 'least-allocated')" for name in ("simulate", "taint_study")}
"""Their default is the scheduler profile's strategy, which is the same where the input has no profile."""


def test_every_argument_flag_field_column_and_key_remains():
    assert set(RECORDED["facts"]) - set(record.facts(record.results())) == WIDER_DEFAULTS


@pytest.mark.parametrize("name", record.EXAMPLES)
def test_a_snapshot_opens_whole_and_keeps_its_exit_status(name, run, tmp_path):  # noqa: F811
    saved = RECORDED["snapshots"][name]
    (tmp_path / "old.json").write_text(saved["text"])
    cluster = pf.load("old.json")
    assert [list(row) for row in cluster.pods.select("pod", "state", "node").rows()] == saved["pods"]
    cluster.save("new.json")
    assert json.loads((tmp_path / "new.json").read_text())["items"] == json.loads(saved["text"])["items"]
    result = run("check", "old.json", "--json")
    assert result.status == {"feasible": 0, "infeasible": 1}[saved["verdict"]]
    assert json.loads(result.out)["unplaced"] == saved["unplaced"]
