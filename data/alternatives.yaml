# A synthetic cluster in which everything fits, though not the way kube-scheduler goes about it.
# ml/finetune comes first and prefers H100s, though A100s would do. It takes two of the four H100s,
# and ml/pretrain, which needs all four, is stranded.
apiVersion: v1
kind: List
items:

# ---- Nodes and their GPUs
- &node
  apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: "48", memory: 380Gi, pods: "110"}}
  metadata: {name: h100-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: h100-1, topology.kubernetes.io/zone: zone-a, pool: h100}}
- <<: *node
  metadata: {name: a100-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: a100-1, topology.kubernetes.io/zone: zone-a, pool: a100}}
- <<: *node
  metadata: {name: l4-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: l4-1, topology.kubernetes.io/zone: zone-b, pool: l4}}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu}
  spec: {selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]}
- &slice
  apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: h100-1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: h100-1
    pool: {name: h100-1, generation: 1, resourceSliceCount: 1}
    devices: &h100s
    - &h100 {name: gpu-0, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {<<: *h100, name: gpu-1}
    - {<<: *h100, name: gpu-2}
    - {<<: *h100, name: gpu-3}
- <<: *slice
  metadata: {name: a100-1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: a100-1
    pool: {name: a100-1, generation: 1, resourceSliceCount: 1}
    devices: &a100s
    - &a100 {name: gpu-0, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {<<: *a100, name: gpu-1}
    - {<<: *a100, name: gpu-2}
    - {<<: *a100, name: gpu-3}
- <<: *slice
  metadata: {name: l4-1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: l4-1
    pool: {name: l4-1, generation: 1, resourceSliceCount: 1}
    devices: &l4s
    - &l4 {name: gpu-0, attributes: {model: {string: L4}}, capacity: {memory: {value: 24Gi}}}
    - {<<: *l4, name: gpu-1}
- {apiVersion: v1, kind: Namespace, metadata: {name: ml}}

# ---- Embedding: an L4 each, or else an A100
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: embed-gpus, namespace: ml}
  spec:
    spec:
      devices:
        requests:
        - name: gpu
          firstAvailable:
          - name: ada
            deviceClassName: gpu
            count: 1
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "L4"'}}]
          - name: ampere
            deviceClassName: gpu
            count: 1
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "A100"'}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: embed, namespace: ml, creationTimestamp: "2026-01-12T09:00:00Z"}
  spec:
    replicas: 2
    selector: {matchLabels: {app: embed}}
    template:
      metadata: {labels: {app: embed}}
      spec:
        resourceClaims: [{name: gpus, resourceClaimTemplateName: embed-gpus}]
        containers:
        - {name: main, image: example.com/embed, resources: {requests: {cpu: "4", memory: 32Gi}, claims: [{name: gpus}]}}

# ---- Fine-tuning: 2 H100s, or else 4 A100s
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: finetune-gpus, namespace: ml}
  spec:
    spec:
      devices:
        requests:
        - name: gpu
          firstAvailable:
          - name: hopper
            deviceClassName: gpu
            count: 2
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "H100"'}}]
          - name: ampere
            deviceClassName: gpu
            count: 4
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "A100"'}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: finetune, namespace: ml, creationTimestamp: "2026-01-12T09:05:00Z"}
  spec:
    replicas: 1
    selector: {matchLabels: {app: finetune}}
    template:
      metadata: {labels: {app: finetune}}
      spec:
        resourceClaims: [{name: gpus, resourceClaimTemplateName: finetune-gpus}]
        containers:
        - {name: main, image: example.com/finetune, resources: {requests: {cpu: "16", memory: 128Gi}, claims: [{name: gpus}]}}

# ---- Pre-training: 4 H100s and nothing else
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: pretrain-gpus, namespace: ml}
  spec:
    spec:
      devices:
        requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
            count: 4
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "H100"'}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: pretrain, namespace: ml, creationTimestamp: "2026-01-12T09:10:00Z"}
  spec:
    replicas: 1
    selector: {matchLabels: {app: pretrain}}
    template:
      metadata: {labels: {app: pretrain}}
      spec:
        resourceClaims: [{name: gpus, resourceClaimTemplateName: pretrain-gpus}]
        containers:
        - {name: main, image: example.com/pretrain, resources: {requests: {cpu: "24", memory: 192Gi}, claims: [{name: gpus}]}}
