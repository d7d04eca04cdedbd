import polars as pl
import pytest

import podfit as pf
from tests.support.workloads import contents


def test_the_seed_decides_the_cluster():
    first, again, other = (contents(pf.generate(seed=seed)._snapshot) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("utilisation", [0, 0.5, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_a_generated_cluster_could_be_real(seed, utilisation):
    cluster = pf.generate(seed=seed, nodes=40, utilisation=utilisation, pending=7, tainted=0.1)
    nodes, running = cluster.nodes, cluster.pods.filter(state="running")
    assert (len(nodes), len(nodes.filter(pl.col("gpus") > 0)), nodes["zone"].n_unique()) == (40, 16, 3)
    assert len(cluster.pods.filter(state="pending")) == 7
    for name, unused in (("cpu", nodes["cpu_free"]), ("gpus", nodes["gpus_free"] + nodes["gpus_tainted"])):
        assert 1 - unused.sum() / nodes[name].sum() == pytest.approx(utilisation, abs=0.02)
    assert min(nodes["cpu_free"].min(), nodes["memory_free_gib"].min()) >= 0
    assert cluster.devices["claims"].list.len().max() <= 1
    assert running.filter(workload="default/deployment/cache")["node"].is_unique().all()
    web = running.filter(workload="default/deployment/web").join(nodes, on="node")["zone"].to_list()
    zones = [web.count(zone) for zone in set(nodes["zone"])]
    assert max(zones) - min(zones) <= 1
    assert set(cluster.taints["origin"]) == {"node", "device"}
    assert cluster.caveats == ()


@pytest.mark.parametrize("options", [{"nodes": 1}, {"gpu_share": 0}, {"gpu_share": 1}, {"utilisation": 1}])
def test_extreme_arguments_give_a_cluster_that_saves_and_loads(options, tmp_path):
    cluster = pf.generate(**options)
    cluster.save(tmp_path / "cluster.json")
    assert pf.load(tmp_path / "cluster.json").pods.equals(cluster.pods)


@pytest.mark.parametrize(
    "options", [{"nodes": 0}, {"zones": 27}, {"seed": "a"}, {"utilisation": 60}, {"tainted": float("nan")}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(pf.InputError):
        pf.generate(**options)
