"""Draws map.png: a generated cluster with enough idle GPUs for a training job, but on too few whole nodes."""

from pathlib import Path

import vl_convert

import podfit as pf
from podfit.views.charts.vega import spec_of

REQUEST = {"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 8}}
CLAIM = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "ResourceClaimTemplate",
    "metadata": {"name": "whole-node", "namespace": "ml"},
    "spec": {"spec": {"devices": {"requests": [REQUEST]}}},
}
POD = {
    "containers": [{"name": "main", "image": "trainer"}],
    "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "whole-node"}],
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
}
WORKERS = {
    "name": "workers",
    "template": {"spec": {"parallelism": 6, "completions": 6, "template": {"spec": POD}}},
}
JOB = {
    "apiVersion": "jobset.x-k8s.io/v1alpha2",
    "kind": "JobSet",
    "metadata": {"name": "pretrain", "namespace": "ml"},
    "spec": {"replicatedJobs": [WORKERS]},
}

cluster = pf.generate(seed=0, nodes=72, zones=2, gpu_share=1, utilisation=0.56, pending=0, tainted=0.02)
spec = spec_of(pf.check(cluster.apply(CLAIM, JOB)).chart())
picture = vl_convert.vegalite_to_png(spec | {"background": "white", "padding": 12}, scale=2)
Path(__file__).with_name("map.png").write_bytes(picture)
