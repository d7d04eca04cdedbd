"""Inventories from frames and CSV files."""

import polars as pl
import pytest

import podfit as pf
from podfit.model import api
from podfit.read.tables.objects import read_tables
from tests.support.trace import trace_store

NODES = "host,cores,mib,gpus,model\na,8,1024,2,T4\nb,0.5,2048,0,\n"
COLUMNS = {
    "name": "host",
    "cpu": "cores",
    "memory": ("mib", "Mi"),
    "nvidia.com/gpu": "gpus",
    "labels": ["model"],
}


@pytest.mark.parametrize(
    "content",
    [
        NODES,
        NODES.replace(",", ";"),
        NODES.replace(",", ", "),
        NODES.replace(",", "\t").encode("utf-16"),
        NODES.replace("\n", "\r\n").encode("utf-8-sig"),
        "\n" + NODES.replace("host", " Host").replace("\nb", "\n,,,,\n\nb"),
        pl.read_csv(NODES.encode()),
        pl.read_csv(NODES.encode()).with_columns(pl.col("gpus").cast(float)).lazy(),
    ],
    ids=["plain", "semicolons", "spaces", "unicode text", "excel", "untidy", "frame", "lazy frame"],
)
def test_nodes(write, content):
    table = write(content, "nodes.csv") if isinstance(content, str | bytes) else content
    a, b = pf.from_tables(table, node_columns=COLUMNS)._snapshot.nodes
    assert a.allocatable == {"cpu": 8000, "memory": 2**30, "nvidia.com/gpu": 2, "pods": 110}
    assert b.allocatable == {"cpu": 500, "memory": 2**31, "pods": 110}
    assert (a.labels, b.labels) == (
        {"kubernetes.io/hostname": "a", "model": "T4"},
        {"kubernetes.io/hostname": "b"},
    )


def test_columns_that_are_named_like_fields_need_no_mapping():
    nodes = pl.DataFrame({"name": ["n"], "cpu": [4], "pods": [9], "taints": ["a=b:NoSchedule,c:NoExecute"]})
    pods = pl.DataFrame(
        {
            "name": ["p", "q"],
            "namespace": ["ml", None],
            "node": ["n", None],
            "memory": ["1Gi", None],
            "priority": [None, 5],
            "labels": ["app=a,tier=b", None],
            "affinity": [None, "model=T4|A10,zone=a"],
            "tolerations": [[], ["a=b:NoSchedule", "c"]],
        }
    )
    snapshot = pf.from_tables(nodes, pods)._snapshot
    (node,), p, q = snapshot.nodes, snapshot.pods["ml/p"], snapshot.pods["default/q"]
    assert (node.allocatable["pods"], [t.spelling for t in node.taints]) == (
        9,
        ["a=b:NoSchedule", "c:NoExecute"],
    )
    assert (p.state, p.profile.requests["memory"], p.profile.labels) == (
        "running",
        2**30,
        {"app": "a", "tier": "b"},
    )
    assert (q.state, q.profile.priority) == ("pending", 5)
    assert q.profile.spec.tolerations[:2] == (
        api.Toleration("a", "Equal", "b", "NoSchedule"),
        api.Toleration("c", "Exists"),
    )
    (term,) = q.profile.spec.affinity.node_affinity.required.node_selector_terms
    assert term.match_expressions == (
        api.Requirement("model", "In", ("A10", "T4")),
        api.Requirement("zone", "In", ("a",)),
    )


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        (NODES, {"cpu": "core"}, "has no column 'core'.*Did you mean 'cores'"),
        (NODES, {"gpu": "gpus"}, "like nvidia.com/gpu"),
        (NODES, {"memory": ("mib", "MB")}, "the unit 'MB'"),
        (NODES, {"memory": "mib"}, "line 2: column mib: 1024 would be bytes"),
        (NODES.replace("0.5", '"0,5"'), {}, "line 3: column cores: '0,5' is ambiguous"),
        (NODES.replace("2048", "2Gi"), {}, "line 3: column mib: '2Gi' is not a plain number"),
        (NODES.replace(",8,", ",N/A,"), {}, "line 2: column cores: 'N/A' is not a quantity"),
        (NODES.replace(",8,", ",-8,"), {}, "negative"),
        (NODES.replace("\nb,", "\na,"), {}, "line 3: column host: a is also in line 2"),
        (NODES.replace("\nb,", "\n,"), {}, "line 3: column host: is empty"),
        (NODES[:-6], {}, "line 3: has 3 cells, and the first row has 5"),
        (NODES + '"c', {}, "not valid CSV"),
        (NODES.replace("gpus", "cores"), {}, "2 columns named 'cores'"),
        (NODES + "Total,8.5,3072,2,\n", {}, "line 4: column host: 'Total' looks like a row of totals"),
        (NODES.replace("\nb", "\nb\0"), {}, "cannot be in a name"),
        ("Inventory\n" + NODES, {}, "That row must name the columns, and has: Inventory"),
        ("\n", {}, "is empty"),
    ],
)
def test_bad_tables(write, content, columns, expected):
    with pytest.raises(pf.InputError, match=f"nodes.csv: .*{expected}"):
        read_tables(write(content, "nodes.csv"), node_columns=COLUMNS | columns)


def test_bad_arguments(write):
    with pytest.raises(pf.InputError, match="has no column for the name"):
        pf.from_tables(write(NODES))
    with pytest.raises(pf.InputError, match="polars frame or a CSV"):
        pf.from_tables([{"name": "a"}])


def test_the_trace(shared):
    store = trace_store(shared)
    nodes = store.of(api.Node).values()
    assert (len(nodes), len(store.of(api.Pod))) == (1523, 8152)
    assert sum(int(node.status.allocatable.get("nvidia.com/gpu", 0)) for node in nodes) == 6212
    assert list(trace_store(shared, first=50)) == list(store)[: 1523 + 50]
