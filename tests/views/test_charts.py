from collections import Counter

import altair as alt
import polars as pl
import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.views.blocks import Picture
from podfit.views.charts.offline import drawn
from podfit.views.charts.placement import placement_chart
from podfit.views.charts.plot import PAGE_WIDTH
from podfit.views.charts.still import stills_of
from podfit.views.charts.timeline import timeline_chart
from podfit.views.charts.vega import spec_of
from tests.support import build
from tests.support.trace import trace_store


def marks(spec, kind="rect"):
    """The data of the coloured marks, or of the text."""
    spec = spec if isinstance(spec, dict) else spec_of(spec)
    layers = (layer.get("data") or spec["data"] for layer in spec["layer"] if layer["mark"]["type"] == kind)
    rows = [row for data in layers for row in data.get("values") or spec["datasets"][data["name"]]]
    return [row for row in rows if kind == "text" or "kind" in row]


def pictures(answer):
    shown = [block for block in answer._blocks() if isinstance(block, Picture)]
    return [each for picture in shown for each in (picture, *picture.on_request)]


def test_every_chart_is_valid_vega_lite_that_needs_no_network(small):
    for chart in map(drawn, pictures(small)):
        assert isinstance(chart, alt.LayerChart)
        layers = [layer for layer in chart.to_dict(validate=True)["layer"] if layer["mark"].get("aria", True)]
        assert all("tooltip" in layer["encoding"] for layer in layers)
    bundle = small.chart()._repr_mimebundle_()
    assert bundle.keys() == {"application/vnd.vegalite.v5+json", "image/svg+xml"}


def test_each_pod_is_on_its_node(small):
    running = small._cluster.pods.filter(state="running").select("pod", "node").rows()
    expected = [(*row, "running") for row in running] + [(pod, None, "unplaced") for pod in small.unplaced]
    expected += [(*row, "newly placed") for row in small.placements.select("pod", "node").rows()]
    assert Counter((m["pod"], m["node"], m["kind"]) for m in marks(small.chart("pods on nodes"))) == Counter(
        expected
    )
    flags = {(mark["node"], mark["kind"]) for mark in marks(small.chart("pods on nodes"), "point")}
    assert flags == {("cpu-c1", "cordoned"), ("cpu-c2", "tainted")}


def test_devices_show_their_driver_rank_and_taints(small):
    chart = small.chart("devices")
    taken = Counter(mark["kind"] for mark in marks(chart) if mark["pod"] == "ml/train-2")
    assert taken == {"2nd choice": 8, "1st choice": 1}
    assert Counter(mark["node"] for mark in marks(chart, "point")) == {"h100-a1": 1, "h100-b1": 2}
    assert {"gpu.example.com", "nic.example.com", "gpu-0 #2"} <= {
        mark["text"] for mark in marks(chart, "text")
    }


def test_a_pod_without_devices_is_in_the_device_chart():
    unplaced = [m["pod"] for m in marks(pf.check(pf.example()).chart("devices")) if m["kind"] == "unplaced"]
    assert unplaced == ["ml/train-2"]


def test_the_matrix_has_each_nodes_causes():
    nodes = [build.node("ok"), build.node("small", 1), build.node("both", 1, taints=["t:NoSchedule"])]
    chart = pf.fit(pf.from_objects([*nodes, build.pod("p", 2)]), "default/p").chart()
    assert {(mark["node"], mark["kind"]) for mark in marks(chart)} == {
        *(("ok", "fits"), ("small", "resources"), ("both", "taints"), ("both", "resources"))
    }


def test_gpus_are_unusable_where_no_gpu_pod_has_room():
    gpus = {"nvidia.com/gpu": "4"}
    objects = [build.node("full", 4, extra=gpus), build.node("idle", 4, extra=gpus)]
    chart = pf.check(pf.from_objects([*objects, build.pod("p", 4, on="full", extra={"nvidia.com/gpu": "1"})]))
    unusable = [mark["about"] for mark in marks(chart.chart("utilisation")) if mark["kind"] == "unusable"]
    assert unusable == ["full · GPUs unusable: 3 of 4"]


def test_before_and_after():
    cluster = pf.example()
    answer = pf.diff(cluster, cluster.remove_nodes("cpu-a1"))
    found = {
        (m["pod"], m["node"], m["kind"])
        for m in marks(answer.chart("before and after"))
        if m["kind"] != "stays"
    }
    expected = {(pod, "cpu-a1", "leaves") for pod in answer.pods["pod"]}
    expected |= {(pod, node, "arrives") for pod, node in answer.moved.select("pod", "after").rows()}
    assert found == expected | {(pod, None, "stranded") for pod in answer.stranded["pod"]}
    assert "cpu-a1 (removed)" in [mark["text"] for mark in marks(answer.chart("before and after"), "text")]


def test_a_timeline_is_to_scale_and_groups_many_lanes():
    def events(count):
        lanes = [f"pod-{index}" for index in range(count)]
        times = {"start": 0, "end": [10 * (index + 1) for index in range(count)]}
        return pl.DataFrame({"lane": lanes, **times, "label": "waits", "kind": "waiting"})

    short, long = (
        mark["x2"] - mark["x"] for mark in marks(timeline_chart(events(2), unit="s").figures()[None].spec)
    )
    assert long / short == pytest.approx(2, rel=0.02)
    plot = timeline_chart(events(400), unit="s")
    groups = plot.draw(None, PAGE_WIDTH).groups
    assert len(groups) == 40
    assert len(marks(plot.draw(groups[-1], PAGE_WIDTH).spec)) == 10


def test_a_group_opens_by_zone_pool_or_node(grouped):
    nodes = grouped._cluster.nodes
    for group, members in [("zone-a", nodes.filter(zone="zone-a")), ("l4", nodes.filter(pool="l4"))]:
        labelled = {mark["node"] for mark in marks(grouped.chart("pods on nodes", group=group), "text")} - {
            None
        }
        assert labelled == set(members["node"])
    with pytest.raises(pf.InputError, match="Did you mean 'zone-a'"):
        grouped.chart(group="zone-aa")
    with pytest.raises(pf.InputError, match="Did you mean 'Utilisation'"):
        grouped.chart("Utilization")


def test_the_trace_stays_a_screenful_and_drills_down_to_every_node(shared):
    cluster = from_store(trace_store(shared, first=1000))
    answer = pf.place(cluster)
    for picture in pictures(answer):
        figures = picture.draw().figures().values()
        assert max(spec["height"] for spec, _ in figures) < 1000
        reached = {mark["node"] for spec, _ in figures for mark in marks(spec, "text")} - {None}
        assert reached == set(cluster.nodes["node"])


def test_an_images_tooltips_lie_on_its_marks(small):
    plot = placement_chart(small._cluster._snapshot, small.placements, small.unplaced)
    chart = plot.figures()[None].spec
    areas = {area.tooltip: area.corners for area in stills_of([plot])[0].areas}
    offsets = [(areas[m["about"]][0] - m["x"], areas[m["about"]][3] - m["y2"]) for m in marks(chart)]
    assert offsets == [pytest.approx(offsets[0], abs=1)] * 23
    assert min(offsets[0]) > 0


def test_an_empty_cluster_has_a_chart():
    answer = pf.check(pf.from_objects([]))
    chart = placement_chart(answer._cluster._snapshot, answer.placements).figures()[None].spec
    assert [mark["text"] for mark in marks(chart, "text")] == ["Nothing to show"]
