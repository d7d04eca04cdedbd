# A synthetic GPU cluster: ten nodes in three zones, with GPUs and NICs as DRA devices.
# Two pods are pending, and each needs one taint lifted:
#   ml/train-2       wants 4 H100s, or else 8 A100s. Repair rules leave every node short.
#   serving/gateway  runs one pod a node, and the nodes that are left are cordoned or reserved.
apiVersion: v1
kind: List
items:

# ---- Nodes
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: cpu-a1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: cpu-a1, topology.kubernetes.io/zone: zone-a, pool: cpu}}
  status: {allocatable: {cpu: "16", memory: 62Gi, pods: "110"}}
- <<: *node
  metadata: {name: cpu-b1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: cpu-b1, topology.kubernetes.io/zone: zone-b, pool: cpu}}
- <<: *node
  metadata: {name: cpu-c1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: cpu-c1, topology.kubernetes.io/zone: zone-c, pool: cpu}}
  spec: {unschedulable: true}  # Cordoned for a kernel upgrade.
- <<: *node
  metadata: {name: cpu-c2, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: cpu-c2, topology.kubernetes.io/zone: zone-c, pool: cpu}}
  spec: {taints: [{key: example.com/dedicated, value: ci, effect: NoSchedule}]}
- &gpu-node
  <<: *node
  metadata: {name: h100-a1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: h100-a1, topology.kubernetes.io/zone: zone-a, pool: h100}}
  status: {allocatable: {cpu: "96", memory: 960Gi, pods: "110"}}
- <<: *gpu-node
  metadata: {name: h100-b1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: h100-b1, topology.kubernetes.io/zone: zone-b, pool: h100}}
- <<: *gpu-node
  metadata: {name: a100-c1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: a100-c1, topology.kubernetes.io/zone: zone-c, pool: a100}}
- &small-gpu-node
  <<: *node
  metadata: {name: l4-a1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: l4-a1, topology.kubernetes.io/zone: zone-a, pool: l4}}
  status: {allocatable: {cpu: "24", memory: 92Gi, pods: "110"}}
- <<: *small-gpu-node
  metadata: {name: l4-b1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: l4-b1, topology.kubernetes.io/zone: zone-b, pool: l4}}
- <<: *small-gpu-node
  metadata: {name: l4-c1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: l4-c1, topology.kubernetes.io/zone: zone-c, pool: l4}}

# ---- Devices
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu}
  spec: {selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: nic}
  spec: {selectors: [{cel: {expression: 'device.driver == "nic.example.com"'}}]}
- &slice
  apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: h100-a1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: h100-a1
    pool: {name: h100-a1, generation: 1, resourceSliceCount: 1}
    devices: &h100s
    - &h100 {name: gpu-0, attributes: {model: {string: H100}}, capacity: {memory: {value: 80Gi}}}
    - {<<: *h100, name: gpu-1}
    - {<<: *h100, name: gpu-2}
    - {<<: *h100, name: gpu-3}
    - {<<: *h100, name: gpu-4}
    - {<<: *h100, name: gpu-5}
    - {<<: *h100, name: gpu-6}
    - {<<: *h100, name: gpu-7}
- <<: *slice
  metadata: {name: h100-b1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: h100-b1
    pool: {name: h100-b1, generation: 1, resourceSliceCount: 1}
    devices: *h100s
- <<: *slice
  metadata: {name: a100-c1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: a100-c1
    pool: {name: a100-c1, generation: 1, resourceSliceCount: 1}
    devices: &a100s
    - &a100 {name: gpu-0, attributes: {model: {string: A100}}, capacity: {memory: {value: 40Gi}}}
    - {<<: *a100, name: gpu-1}
    - {<<: *a100, name: gpu-2}
    - {<<: *a100, name: gpu-3}
    - {<<: *a100, name: gpu-4}
    - {<<: *a100, name: gpu-5}
    - {<<: *a100, name: gpu-6}
    - {<<: *a100, name: gpu-7}
- <<: *slice
  metadata: {name: l4-a1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: l4-a1
    pool: {name: l4-a1, generation: 1, resourceSliceCount: 1}
    devices: &l4s
    - &l4 {name: gpu-0, attributes: {model: {string: L4}}, capacity: {memory: {value: 24Gi}}}
    - {<<: *l4, name: gpu-1}
- <<: *slice
  metadata: {name: l4-b1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: l4-b1
    pool: {name: l4-b1, generation: 1, resourceSliceCount: 1}
    devices: *l4s
- <<: *slice
  metadata: {name: l4-c1-gpu}
  spec:
    driver: gpu.example.com
    nodeName: l4-c1
    pool: {name: l4-c1, generation: 1, resourceSliceCount: 1}
    devices: *l4s
- <<: *slice
  metadata: {name: h100-a1-nic}
  spec:
    driver: nic.example.com
    nodeName: h100-a1
    pool: {name: h100-a1, generation: 1, resourceSliceCount: 1}
    devices: &nics
    - &nic {name: nic-0, attributes: {model: {string: RDMA-400G}}}
    - {<<: *nic, name: nic-1}
- <<: *slice
  metadata: {name: h100-b1-nic}
  spec:
    driver: nic.example.com
    nodeName: h100-b1
    pool: {name: h100-b1, generation: 1, resourceSliceCount: 1}
    devices: *nics
- <<: *slice
  metadata: {name: a100-c1-nic}
  spec:
    driver: nic.example.com
    nodeName: a100-c1
    pool: {name: a100-c1, generation: 1, resourceSliceCount: 1}
    devices: *nics

# ---- GPUs that wait for repair
- &rule
  apiVersion: resource.k8s.io/v1alpha3
  kind: DeviceTaintRule
  metadata: {name: repair-h100-a1-gpu-7}
  spec:
    deviceSelector: {driver: gpu.example.com, pool: h100-a1, device: gpu-7}
    taint: {key: example.com/repair, value: ecc-errors, effect: NoSchedule}
- <<: *rule
  metadata: {name: repair-h100-b1-gpu-6}
  spec:
    deviceSelector: {driver: gpu.example.com, pool: h100-b1, device: gpu-6}
    taint: {key: example.com/repair, value: overheating, effect: NoSchedule}
- <<: *rule
  metadata: {name: repair-h100-b1-gpu-7}
  spec:
    deviceSelector: {driver: gpu.example.com, pool: h100-b1, device: gpu-7}
    taint: {key: example.com/repair, value: overheating, effect: NoSchedule}
- <<: *rule
  metadata: {name: repair-a100-c1-gpu-3}
  spec:
    deviceSelector: {driver: gpu.example.com, pool: a100-c1, device: gpu-3}
    taint: {key: example.com/repair, value: firmware, effect: NoSchedule}

# ---- Namespaces and policies
- {apiVersion: v1, kind: Namespace, metadata: {name: ml}}
- {apiVersion: v1, kind: Namespace, metadata: {name: serving}}
- {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: serving}, value: 1000}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: inference, namespace: serving}
  spec: {maxUnavailable: 1, selector: {matchLabels: {app: inference}}}

# ---- Training: three workers, each with its GPUs and one NIC
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: train-devices, namespace: ml}
  spec:
    spec: &train-claim
      devices:
        requests:
        - name: gpu
          firstAvailable:
          - name: hopper
            deviceClassName: gpu
            count: 4
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "H100"'}}]
          - name: ampere
            deviceClassName: gpu
            count: 8
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "A100"'}}]
        - {name: nic, exactly: {deviceClassName: nic}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: train, namespace: ml}
  spec:
    replicas: 3
    podManagementPolicy: Parallel
    selector: {matchLabels: {app: train}}
    template:
      metadata: {labels: {app: train}}
      spec: &train-spec
        resourceClaims: [{name: devices, resourceClaimTemplateName: train-devices}]
        containers:
        - {name: worker, image: example.com/train, resources: {requests: {cpu: "32", memory: 320Gi}, claims: [{name: devices}]}}
- apiVersion: v1
  kind: Pod
  metadata: &train-pod
    name: train-0
    namespace: ml
    labels: {app: train}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: train, controller: true}]
  spec: {<<: *train-spec, nodeName: h100-a1}
  status: {resourceClaimStatuses: [{name: devices, resourceClaimName: train-0-devices}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: train-0-devices, namespace: ml}
  spec: *train-claim
  status:
    reservedFor: [{resource: pods, name: train-0}]
    allocation:
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [h100-a1]}]}]}
      devices:
        results:
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-a1, device: gpu-0}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-a1, device: gpu-1}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-a1, device: gpu-2}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-a1, device: gpu-3}
        - {request: nic, driver: nic.example.com, pool: h100-a1, device: nic-0}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *train-pod, name: train-1}
  spec: {<<: *train-spec, nodeName: h100-b1}
  status: {resourceClaimStatuses: [{name: devices, resourceClaimName: train-1-devices}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: train-1-devices, namespace: ml}
  spec: *train-claim
  status:
    reservedFor: [{resource: pods, name: train-1}]
    allocation:
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [h100-b1]}]}]}
      devices:
        results:
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-b1, device: gpu-0}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-b1, device: gpu-1}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-b1, device: gpu-2}
        - {request: gpu/hopper, driver: gpu.example.com, pool: h100-b1, device: gpu-3}
        - {request: nic, driver: nic.example.com, pool: h100-b1, device: nic-0}

# ---- Inference: one L4 a pod, spread over the zones
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: inference-gpu, namespace: serving}
  spec:
    spec: &inference-claim
      devices:
        requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
            selectors: [{cel: {expression: 'device.attributes["gpu.example.com"].model == "L4"'}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: inference, namespace: serving}
  spec:
    replicas: 3
    selector: {matchLabels: {app: inference}}
    template:
      metadata: {labels: {app: inference}}
      spec: &inference-spec
        priorityClassName: serving
        topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: inference}}
        resourceClaims: [{name: gpu, resourceClaimTemplateName: inference-gpu}]
        containers:
        - {name: server, image: example.com/inference, resources: {requests: {cpu: "8", memory: 32Gi}, claims: [{name: gpu}]}}
- apiVersion: v1
  kind: Pod
  metadata: &inference-pod
    name: inference-6d9f7-h2kxp
    namespace: serving
    labels: {app: inference, pod-template-hash: 6d9f7}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: inference-6d9f7, controller: true}]
  spec: {<<: *inference-spec, nodeName: l4-a1}
  status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: inference-6d9f7-h2kxp-gpu}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: inference-6d9f7-h2kxp-gpu, namespace: serving}
  spec: *inference-claim
  status:
    reservedFor: [{resource: pods, name: inference-6d9f7-h2kxp}]
    allocation:
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [l4-a1]}]}]}
      devices:
        results:
        - {request: gpu, driver: gpu.example.com, pool: l4-a1, device: gpu-0}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *inference-pod, name: inference-6d9f7-m8wqz}
  spec: {<<: *inference-spec, nodeName: l4-b1}
  status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: inference-6d9f7-m8wqz-gpu}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: inference-6d9f7-m8wqz-gpu, namespace: serving}
  spec: *inference-claim
  status:
    reservedFor: [{resource: pods, name: inference-6d9f7-m8wqz}]
    allocation:
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [l4-b1]}]}]}
      devices:
        results:
        - {request: gpu, driver: gpu.example.com, pool: l4-b1, device: gpu-0}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *inference-pod, name: inference-6d9f7-t5rvc}
  spec: {<<: *inference-spec, nodeName: l4-c1}
  status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: inference-6d9f7-t5rvc-gpu}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: inference-6d9f7-t5rvc-gpu, namespace: serving}
  spec: *inference-claim
  status:
    reservedFor: [{resource: pods, name: inference-6d9f7-t5rvc}]
    allocation:
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [l4-c1]}]}]}
      devices:
        results:
        - {request: gpu, driver: gpu.example.com, pool: l4-c1, device: gpu-0}

# ---- The gateway: at most one pod on each CPU node
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: gateway, namespace: serving}
  spec:
    replicas: 3
    selector: {matchLabels: {app: gateway}}
    template:
      metadata: {labels: {app: gateway}}
      spec: &gateway-spec
        priorityClassName: serving
        nodeSelector: {pool: cpu}
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: gateway}}}
        containers: [{name: proxy, image: example.com/gateway, resources: {requests: {cpu: "4", memory: 8Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &gateway-pod
    name: gateway-58c4b-9fjlw
    namespace: serving
    labels: {app: gateway, pod-template-hash: 58c4b}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: gateway-58c4b, controller: true}]
  spec: {<<: *gateway-spec, nodeName: cpu-a1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *gateway-pod, name: gateway-58c4b-x7ndg}, spec: {<<: *gateway-spec, nodeName: cpu-b1}}

# ---- Data loaders, which run anywhere
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: loader, namespace: ml}
  spec:
    replicas: 4
    selector: {matchLabels: {app: loader}}
    template:
      metadata: {labels: {app: loader}}
      spec: &loader-spec
        containers: [{name: loader, image: example.com/loader, resources: {requests: {cpu: "6", memory: 20Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &loader-pod
    name: loader-7b5dc-4gzts
    namespace: ml
    labels: {app: loader, pod-template-hash: 7b5dc}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: loader-7b5dc, controller: true}]
  spec: {<<: *loader-spec, nodeName: cpu-a1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *loader-pod, name: loader-7b5dc-kq6bm}, spec: {<<: *loader-spec, nodeName: cpu-b1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *loader-pod, name: loader-7b5dc-p2vhd}, spec: {<<: *loader-spec, nodeName: cpu-c1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *loader-pod, name: loader-7b5dc-w9cxr}, spec: {<<: *loader-spec, nodeName: a100-c1}}

# ---- A metrics agent on every node
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: monitoring}
  spec:
    selector: {matchLabels: {app: agent}}
    template:
      metadata: {labels: {app: agent}}
      spec: &agent-spec
        priorityClassName: system-node-critical
        tolerations: [{operator: Exists}]
        containers: [{name: agent, image: example.com/agent, resources: {requests: {cpu: 200m, memory: 256Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &agent-pod
    name: agent-cpu-a1
    namespace: monitoring
    labels: {app: agent}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]
  spec: {<<: *agent-spec, nodeName: cpu-a1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-cpu-b1}, spec: {<<: *agent-spec, nodeName: cpu-b1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-cpu-c1}, spec: {<<: *agent-spec, nodeName: cpu-c1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-cpu-c2}, spec: {<<: *agent-spec, nodeName: cpu-c2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-h100-a1}, spec: {<<: *agent-spec, nodeName: h100-a1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-h100-b1}, spec: {<<: *agent-spec, nodeName: h100-b1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-a100-c1}, spec: {<<: *agent-spec, nodeName: a100-c1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-l4-a1}, spec: {<<: *agent-spec, nodeName: l4-a1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-l4-b1}, spec: {<<: *agent-spec, nodeName: l4-b1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-l4-c1}, spec: {<<: *agent-spec, nodeName: l4-c1}}
