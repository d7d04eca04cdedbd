"""Manifests of the operators' kinds. Each builder's `size` is in the kind's own unit."""

from tests.support import build
from tests.support.workloads import with_metadata

LWS, JOB_SET, TRAINER = "leaderworkerset.sigs.k8s.io/", "jobset.sigs.k8s.io/", "trainer.kubeflow.org/v1alpha1"


def template(role, cpu=1, notes=None, **spec):
    body = build.pod_spec(cpu, **spec)
    body["containers"][0] |= {"name": "node", "env": [{"name": "TOKEN", "value": "s3cret"}]}
    return {"metadata": {"labels": {"app": role}, "annotations": notes or {}}, "spec": body}


def manifest(kind, api, name="x", **spec):
    return build.manifest(kind, name, api, "default", spec=spec)


def job_template(role, width=1, **pod):
    return {"spec": {"parallelism": width, "completions": width, "template": template(role, **pod)}}


def job_set(size=2, width=2, name="x", **pod):
    workers = {"name": "worker", "replicas": size, "template": job_template("worker", width, **pod)}
    roles = [workers, {"name": "lead", "template": job_template("lead")}]
    return manifest("JobSet", "jobset.x-k8s.io/v1alpha2", name, replicatedJobs=roles)


def leader_worker_set(size=2, width=3, policy=None, **pod):
    replica = {"size": width, "leaderTemplate": template("lead"), "workerTemplate": template("worker", **pod)}
    api = "leaderworkerset.x-k8s.io/v1"
    return manifest("LeaderWorkerSet", api, replicas=size, leaderWorkerTemplate=replica | (policy or {}))


def _roles(first, size, **pod):
    return {
        first: {"template": template("lead")},
        "Worker": {"replicas": size, "template": template("worker", **pod)},
    }


def pytorch_job(size=2, **pod):
    return manifest("PyTorchJob", "kubeflow.org/v1", pytorchReplicaSpecs=_roles("Master", size, **pod))


def mpi_job(size=2, **pod):
    return manifest("MPIJob", "kubeflow.org/v2beta1", mpiReplicaSpecs=_roles("Launcher", size, **pod))


def runtime(mpi=False):
    step = {"metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}}
    roles = [{"name": "node", "template": job_template("worker") | ({} if mpi else step)}]
    roles += [{"name": "launcher", "template": job_template("lead") | step}] * mpi
    policy = {"numNodes": 3, **({"mpi": {"runLauncherAsNode": True}} if mpi else {"torch": {}})}
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": roles}}}
    return build.manifest("ClusterTrainingRuntime", "torch", TRAINER, spec=spec)


def train_job(size=2, cpu=1, **spec):
    trainer = {"numNodes": size, "resourcesPerNode": {"requests": {"cpu": cpu}}}
    trainer["env"] = [{"name": "TOKEN", "value": "s3cret"}]
    return manifest("TrainJob", TRAINER, runtimeRef={"name": "torch"}, trainer=trainer, **spec)


def ray_spec(size=2, hosts=1, **pod):
    workers = {"groupName": "gpu", "replicas": size, "maxReplicas": 3, "numOfHosts": hosts}
    head = {"template": template("lead"), "rayStartParams": {"resources": "{}"}}
    return {"headGroupSpec": head, "workerGroupSpecs": [workers | {"template": template("worker", **pod)}]}


def ray_cluster(size=2, hosts=2, name="x", **pod):
    return manifest("RayCluster", "ray.io/v1", name, **ray_spec(size, hosts, **pod))


def ray_job(size=2, **pod):
    spec = {"submitterPodTemplate": template("lead"), "runtimeEnvYAML": "TOKEN: s3cret"}
    return manifest("RayJob", "ray.io/v1", rayClusterSpec=ray_spec(size, **pod), **spec)


def ray_service(size=2, **pod):
    service = {"spec": {"ports": [{"port": 80}]}}
    return manifest("RayService", "ray.io/v1", rayClusterConfig=ray_spec(size, **pod), serveService=service)


def volcano_job(size=2, **pod):
    tasks = [
        {"name": "lead", "replicas": 1, "template": template("lead")},
        {"name": "worker", "replicas": size, "template": template("worker", **pod)},
    ]
    return manifest("Job", "batch.volcano.sh/v1alpha1", tasks=tasks, minAvailable=size + 1)


def rollout(size=2, **pod):
    spec = {
        "selector": {"matchLabels": {"app": "worker"}},
        "strategy": {"canary": {"steps": [{"pause": {}}]}},
    }
    return manifest(
        "Rollout", "argoproj.io/v1alpha1", replicas=size, template=template("worker", **pod), **spec
    )


def cron_job(size=2, **pod):
    job = {"parallelism": size, "template": template("worker", restartPolicy="Never", **pod)}
    return manifest("CronJob", "batch/v1", schedule="0 0 * * *", jobTemplate={"spec": job})


def replication_controller(size=2, **pod):
    return manifest("ReplicationController", "v1", replicas=size, template=template("worker", **pod))


PODS = {
    job_set: lambda size: (1, 2 * size),
    leader_worker_set: lambda size: (size, 2 * size),
    pytorch_job: lambda size: (1, size),
    mpi_job: lambda size: (1, size),
    train_job: lambda size: (0, size),
    ray_cluster: lambda size: (1, 2 * size),
    ray_job: lambda size: (2, size),
    ray_service: lambda size: (1, size),
    volcano_job: lambda size: (1, size),
    rollout: lambda size: (0, size),
    cron_job: lambda size: (0, size),
    replication_controller: lambda size: (0, size),
}
"""For each builder, how many pods labelled `lead` and `worker` a size gives."""


def below(manifest, owner):
    """The object as one that the owner's controller has made."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner["metadata"]["name"]}
    return with_metadata(manifest, ownerReferences=[reference | {"controller": True}])


def running(name, owner, role, labels=None, on="n", notes=None, phase="Running"):
    pod = build.pod(name, on=on, labels={"app": role, **(labels or {})}) | {"status": {"phase": phase}}
    return below(with_metadata(pod, uid=f"uid-{name}", annotations=notes or {}), owner)
