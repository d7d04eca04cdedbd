# A synthetic training cluster under Kueue: three racks of three H100 nodes, a rack of two A100 nodes, and two
# queues that lend to each other. Two H100 nodes are idle, in different racks. Three jobs have not started:
# research/finetune has quota and no room, research/llama waits for quota, and product/distill can never be admitted.
apiVersion: v1
kind: List
items:

# ---- Nodes
- &h100
  apiVersion: v1
  kind: Node
  spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}
  status: {allocatable: {cpu: "190", memory: 1900Gi, nvidia.com/gpu: "8", pods: "110"}}
  metadata:
    name: h100-1a
    labels: &h100-labels
      kubernetes.io/hostname: h100-1a
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      node.kubernetes.io/instance-type: gpu-h100-8
      topology.kubernetes.io/region: region-1
      topology.kubernetes.io/zone: zone-a
      example.com/rack: rack-1
      nvidia.com/gpu.present: "true"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
      pool: h100
- <<: *h100
  metadata: {name: h100-1b, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-1b, example.com/rack: rack-1}}
- <<: *h100
  metadata: {name: h100-1c, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-1c, example.com/rack: rack-1}}
- <<: *h100
  metadata: {name: h100-2a, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-2a, example.com/rack: rack-2}}
- <<: *h100
  metadata: {name: h100-2b, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-2b, example.com/rack: rack-2}}
- <<: *h100
  metadata: {name: h100-2c, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-2c, example.com/rack: rack-2}}
- <<: *h100
  metadata: {name: h100-3a, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-3a, example.com/rack: rack-3}}
- <<: *h100
  metadata: {name: h100-3b, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-3b, example.com/rack: rack-3}}
- <<: *h100
  metadata: {name: h100-3c, labels: {<<: *h100-labels, kubernetes.io/hostname: h100-3c, example.com/rack: rack-3}}
- &a100
  apiVersion: v1
  kind: Node
  spec: {taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]}
  status: {allocatable: {cpu: "94", memory: 1100Gi, nvidia.com/gpu: "8", pods: "110"}}
  metadata:
    name: a100-4a
    labels: &a100-labels
      kubernetes.io/hostname: a100-4a
      kubernetes.io/os: linux
      kubernetes.io/arch: amd64
      node.kubernetes.io/instance-type: gpu-a100-8
      topology.kubernetes.io/region: region-1
      topology.kubernetes.io/zone: zone-a
      example.com/rack: rack-4
      nvidia.com/gpu.present: "true"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
      pool: a100
- <<: *a100
  metadata: {name: a100-4b, labels: {<<: *a100-labels, kubernetes.io/hostname: a100-4b, example.com/rack: rack-4}}
- apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: "31", memory: 120Gi, pods: "110"}}
  metadata:
    name: cpu-1
    labels: {kubernetes.io/hostname: cpu-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64, node.kubernetes.io/instance-type: general-32,
             topology.kubernetes.io/region: region-1, topology.kubernetes.io/zone: zone-a, pool: cpu}

# ---- Kueue
- &kueue
  apiVersion: kueue.x-k8s.io/v1beta2
  kind: Topology
  metadata: {name: racks}
  spec: {levels: [{nodeLabel: topology.kubernetes.io/zone}, {nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}
- <<: *kueue
  kind: ResourceFlavor
  metadata: {name: h100}
  spec: {nodeLabels: {pool: h100}, topologyName: racks, tolerations: &gpu-nodes [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}
- <<: *kueue
  kind: ResourceFlavor
  metadata: {name: a100}
  spec: {nodeLabels: {pool: a100}, topologyName: racks, tolerations: *gpu-nodes}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 1000}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: low}, value: -100}
- <<: *kueue
  kind: ClusterQueue
  metadata: {name: research}
  spec:
    cohortName: gpus
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: research}}
    preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}
    resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
      - name: h100
        resources: [{name: cpu, nominalQuota: 960}, {name: memory, nominalQuota: 9600Gi}, {name: nvidia.com/gpu, nominalQuota: 48}]
      - name: a100
        resources: [{name: cpu, nominalQuota: 160}, {name: memory, nominalQuota: 1600Gi}, {name: nvidia.com/gpu, nominalQuota: 8}]
  status:
    flavorsReservation:
    - name: h100
      resources: [{name: cpu, total: 320}, {name: memory, total: 4000Gi}, {name: nvidia.com/gpu, total: 40}]
- <<: *kueue
  kind: LocalQueue
  metadata: {name: main, namespace: research}
  spec: {clusterQueue: research}
- <<: *kueue
  kind: ClusterQueue
  metadata: {name: product}
  spec:
    cohortName: gpus
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: product}}
    preemption: {reclaimWithinCohort: Any}
    resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
      - name: h100
        resources: [{name: cpu, nominalQuota: 480}, {name: memory, nominalQuota: 4800Gi}, {name: nvidia.com/gpu, nominalQuota: 24, borrowingLimit: 16, lendingLimit: 8}]
      - name: a100
        resources: [{name: cpu, nominalQuota: 160}, {name: memory, nominalQuota: 1600Gi}, {name: nvidia.com/gpu, nominalQuota: 8}]
  status:
    flavorsReservation:
    - name: h100
      resources: [{name: cpu, total: 128}, {name: memory, total: 1600Gi}, {name: nvidia.com/gpu, total: 16}]
- <<: *kueue
  kind: LocalQueue
  metadata: {name: main, namespace: product}
  spec: {clusterQueue: product}

# ---- Admitted. Kueue has given their pods the labels and the tolerations of their flavor.
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: pretrain
    namespace: research
    uid: pretrain
    creationTimestamp: "2026-03-02T01:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/priority-class: high}
  spec:
    parallelism: 3
    completions: 3
    template:
      metadata: &one-rack {annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}}
      spec: &admitted
        restartPolicy: Never
        nodeSelector: {pool: h100}
        tolerations: *gpu-nodes
        containers: &whole-node
        - name: main
          image: example.com/trainer:1
          resources: {requests: {cpu: "64", memory: 800Gi}, limits: {nvidia.com/gpu: "8"}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-0
    namespace: research
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]
    <<: *one-rack
  spec: {<<: *admitted, nodeName: h100-1a}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-1
    namespace: research
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]
    <<: *one-rack
  spec: {<<: *admitted, nodeName: h100-1b}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-2
    namespace: research
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]
    <<: *one-rack
  spec: {<<: *admitted, nodeName: h100-1c}
  status: {phase: Running}
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: ablation
    namespace: research
    uid: ablation
    creationTimestamp: "2026-03-02T02:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main}
  spec: {template: {spec: *admitted}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: ablation-0
    namespace: research
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: ablation, controller: true}]
  spec: {<<: *admitted, nodeName: h100-2a}
  status: {phase: Running}
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: sweep
    namespace: research
    uid: sweep
    creationTimestamp: "2026-03-02T03:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/priority-class: low}
  spec: {template: {spec: *admitted}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: sweep-0
    namespace: research
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, controller: true}]
  spec: {<<: *admitted, nodeName: h100-3a}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: chat
    namespace: product
    uid: chat
    creationTimestamp: "2026-03-02T00:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main}
  spec:
    replicas: 2
    selector: {matchLabels: {app: chat}}
    template:
      metadata: {labels: &chat {app: chat, kueue.x-k8s.io/queue-name: main}}
      spec: &serving {<<: *admitted, restartPolicy: Always}
- apiVersion: v1
  kind: Pod
  metadata:
    name: chat-7c5f8-k2x7p
    namespace: product
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat-7c5f8, controller: true}]
    labels: {<<: *chat, pod-template-hash: 7c5f8}
  spec: {<<: *serving, nodeName: h100-2b}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: chat-7c5f8-w9d4m
    namespace: product
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat-7c5f8, controller: true}]
    labels: {<<: *chat, pod-template-hash: 7c5f8}
  spec: {<<: *serving, nodeName: h100-3b}
  status: {phase: Running}

# ---- Queued
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: finetune
    namespace: research
    uid: finetune
    creationTimestamp: "2026-03-02T06:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/priority-class: high}
  spec:
    suspend: true
    parallelism: 2
    completions: 2
    template:
      metadata: *one-rack
      spec: {restartPolicy: Never, nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, pool: h100}, containers: *whole-node}
- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  metadata:
    name: llama
    namespace: research
    uid: llama
    creationTimestamp: "2026-03-02T07:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main}
  spec:
    suspend: true
    replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 3
          completions: 3
          template: &any-flavor
            spec: {restartPolicy: Never, containers: *whole-node}
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata:
    name: distill
    namespace: product
    uid: distill
    creationTimestamp: "2026-03-02T08:00:00Z"
    labels: {kueue.x-k8s.io/queue-name: main}
  spec:
    runPolicy: {suspend: true}
    pytorchReplicaSpecs:
      Worker: {replicas: 6, template: *any-flavor}
