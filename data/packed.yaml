# A synthetic cluster that has grown and never shrunk: fourteen CPU nodes, every pod running, much room unused.
# In the way of consolidation: two disruption budgets, a pod and a node marked do-not-disrupt,
# a database on a local volume, and a pod that nobody owns.
apiVersion: v1
kind: List
items:

# ---- Nodes
- &small
  apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: 3900m, memory: 15Gi, pods: "58"}}
  metadata:
    name: small-1
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-1, topology.kubernetes.io/zone: zone-a, node.kubernetes.io/instance-type: general-4}
- <<: *small
  metadata:
    name: small-2
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-2, topology.kubernetes.io/zone: zone-b, node.kubernetes.io/instance-type: general-4}
- <<: *small
  metadata:
    name: small-3
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-3, topology.kubernetes.io/zone: zone-c, node.kubernetes.io/instance-type: general-4}
- <<: *small
  metadata:
    name: small-4
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-4, topology.kubernetes.io/zone: zone-a, node.kubernetes.io/instance-type: general-4}
- <<: *small
  metadata:
    name: small-5
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-5, topology.kubernetes.io/zone: zone-b, node.kubernetes.io/instance-type: general-4}
- <<: *small
  metadata:
    name: small-6
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: small-6, topology.kubernetes.io/zone: zone-c, node.kubernetes.io/instance-type: general-4}
    annotations: {karpenter.sh/do-not-disrupt: "true"}
- &medium
  apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: 7900m, memory: 30Gi, pods: "58"}}
  metadata:
    name: medium-1
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: medium-1, topology.kubernetes.io/zone: zone-a, node.kubernetes.io/instance-type: general-8}
- <<: *medium
  metadata:
    name: medium-2
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: medium-2, topology.kubernetes.io/zone: zone-b, node.kubernetes.io/instance-type: general-8}
- <<: *medium
  metadata:
    name: medium-3
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: medium-3, topology.kubernetes.io/zone: zone-c, node.kubernetes.io/instance-type: general-8}
- <<: *medium
  metadata:
    name: medium-4
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: medium-4, topology.kubernetes.io/zone: zone-a, node.kubernetes.io/instance-type: general-8}
- <<: *medium
  metadata:
    name: medium-5
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: medium-5, topology.kubernetes.io/zone: zone-b, node.kubernetes.io/instance-type: general-8}
- &large
  apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: 15900m, memory: 62Gi, pods: "58"}}
  metadata:
    name: large-1
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: large-1, topology.kubernetes.io/zone: zone-c, node.kubernetes.io/instance-type: general-16}
- <<: *large
  metadata:
    name: large-2
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: large-2, topology.kubernetes.io/zone: zone-a, node.kubernetes.io/instance-type: general-16}
- <<: *large
  metadata:
    name: large-3
    labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: large-3, topology.kubernetes.io/zone: zone-b, node.kubernetes.io/instance-type: general-16}

# ---- Namespaces and budgets
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: shop}
  spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: cache, namespace: shop}
  spec: {minAvailable: 2, selector: {matchLabels: {app: cache}}}

# ---- The web tier, spread over the zones
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    replicas: 9
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: &web-spec
        topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
        containers: [{name: web, image: example.com/web, resources: {requests: {cpu: "1", memory: 2Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &web-pod
    name: web-5f8d9-jsmvv
    namespace: shop
    labels: {app: web, pod-template-hash: 5f8d9}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5f8d9, controller: true}]
  spec: {<<: *web-spec, nodeName: small-1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-cb5kj}, spec: {<<: *web-spec, nodeName: small-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-9q5qw}, spec: {<<: *web-spec, nodeName: small-3}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-gw6s2}, spec: {<<: *web-spec, nodeName: medium-1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-xc2tl}, spec: {<<: *web-spec, nodeName: medium-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-b6qz6}, spec: {<<: *web-spec, nodeName: medium-3}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-z7n4q}, spec: {<<: *web-spec, nodeName: medium-4}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-86dfh}, spec: {<<: *web-spec, nodeName: large-1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web-pod, name: web-5f8d9-9pvlr}, spec: {<<: *web-spec, nodeName: large-3}}

# ---- A cache, at most one pod a node
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: cache, namespace: shop}
  spec:
    replicas: 3
    selector: {matchLabels: {app: cache}}
    template:
      metadata: {labels: {app: cache}}
      spec: &cache-spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
        containers: [{name: cache, image: example.com/cache, resources: {requests: {cpu: "2", memory: 10Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &cache-pod
    name: cache-6c7b4-nmtt7
    namespace: shop
    labels: {app: cache, pod-template-hash: 6c7b4}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache-6c7b4, controller: true}]
  spec: {<<: *cache-spec, nodeName: small-4}
- {apiVersion: v1, kind: Pod, metadata: {<<: *cache-pod, name: cache-6c7b4-x869x}, spec: {<<: *cache-spec, nodeName: medium-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *cache-pod, name: cache-6c7b4-g697t}, spec: {<<: *cache-spec, nodeName: large-1}}

# ---- Queue workers, which run anywhere
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: worker, namespace: shop}
  spec:
    replicas: 8
    selector: {matchLabels: {app: worker}}
    template:
      metadata: {labels: {app: worker}}
      spec: &worker-spec
        containers: [{name: worker, image: example.com/worker, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &worker-pod
    name: worker-84dfc-zh5tk
    namespace: shop
    labels: {app: worker, pod-template-hash: 84dfc}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: worker-84dfc, controller: true}]
  spec: {<<: *worker-spec, nodeName: small-1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-c69d4}, spec: {<<: *worker-spec, nodeName: small-5}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-pgk26}, spec: {<<: *worker-spec, nodeName: small-6}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-cvczl}, spec: {<<: *worker-spec, nodeName: medium-1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-69r9l}, spec: {<<: *worker-spec, nodeName: medium-3}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-dvbhp}, spec: {<<: *worker-spec, nodeName: medium-5}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-vgc6l}, spec: {<<: *worker-spec, nodeName: large-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *worker-pod, name: worker-84dfc-87nqs}, spec: {<<: *worker-spec, nodeName: large-3}}

# ---- Search, whose pods need a large node
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: search, namespace: shop}
  spec:
    replicas: 2
    selector: {matchLabels: {app: search}}
    template:
      metadata: {labels: {app: search}}
      spec: &search-spec
        containers: [{name: search, image: example.com/search, resources: {requests: {cpu: "9", memory: 24Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &search-pod
    name: search-79b6d-wvtv8
    namespace: shop
    labels: {app: search, pod-template-hash: 79b6d}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-79b6d, controller: true}]
  spec: {<<: *search-spec, nodeName: large-1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *search-pod, name: search-79b6d-rpzjl}, spec: {<<: *search-spec, nodeName: large-2}}

# ---- A database, tied to its node by a local volume
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-medium-4}
  spec:
    storageClassName: local
    accessModes: [ReadWriteOnce]
    capacity: {storage: 500Gi}
    local: {path: /mnt/disk}
    claimRef: {namespace: shop, name: data-db-0}
    nodeAffinity:
      required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [medium-4]}]}]}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0, namespace: shop, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}, volumeName: disk-medium-4}
  status: {phase: Bound}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    replicas: 1
    selector: {matchLabels: {app: db}}
    volumeClaimTemplates:
    - {metadata: {name: data}, spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}}}
    template:
      metadata: {labels: {app: db}}
      spec: &db-spec
        containers: [{name: db, image: example.com/db, resources: {requests: {cpu: "3", memory: 16Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: shop
    labels: {app: db}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]
  spec: {<<: *db-spec, nodeName: medium-4, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}

# ---- A long report that must not be interrupted, and a shell that someone left running
- apiVersion: v1
  kind: Pod
  metadata:
    name: report-qz8tk
    namespace: shop
    annotations: {karpenter.sh/do-not-disrupt: "true"}
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report, controller: true}]
  spec: {nodeName: medium-5, containers: [{name: report, image: example.com/report, resources: {requests: {cpu: "2", memory: 6Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: debug-shell, namespace: shop}
  spec: {nodeName: small-5, containers: [{name: shell, image: example.com/shell, resources: {requests: {cpu: 100m, memory: 128Mi}}}]}

# ---- A metrics agent on every node
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: monitoring}
  spec:
    selector: {matchLabels: {app: agent}}
    template:
      metadata: {labels: {app: agent}}
      spec: &agent-spec
        tolerations: [{operator: Exists}]
        containers: [{name: agent, image: example.com/agent, resources: {requests: {cpu: 200m, memory: 256Mi}}}]
- apiVersion: v1
  kind: Pod
  metadata: &agent-pod
    name: agent-small-1
    namespace: monitoring
    labels: {app: agent}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]
  spec: {<<: *agent-spec, nodeName: small-1}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-small-2}, spec: {<<: *agent-spec, nodeName: small-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-small-3}, spec: {<<: *agent-spec, nodeName: small-3}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-small-4}, spec: {<<: *agent-spec, nodeName: small-4}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-small-5}, spec: {<<: *agent-spec, nodeName: small-5}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-small-6}, spec: {<<: *agent-spec, nodeName: small-6}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-medium-1}, spec: {<<: *agent-spec, nodeName: medium-1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-medium-2}, spec: {<<: *agent-spec, nodeName: medium-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-medium-3}, spec: {<<: *agent-spec, nodeName: medium-3}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-medium-4}, spec: {<<: *agent-spec, nodeName: medium-4}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-medium-5}, spec: {<<: *agent-spec, nodeName: medium-5}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-large-1}, spec: {<<: *agent-spec, nodeName: large-1}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-large-2}, spec: {<<: *agent-spec, nodeName: large-2}}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent-pod, name: agent-large-3}, spec: {<<: *agent-spec, nodeName: large-3}}
