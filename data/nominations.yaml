# A synthetic cluster in which every pending pod is nominated to a node, and three things are odd.
#   batch/etl and batch/render  are each nominated to the only node that the other can use.
#   batch/report                is nominated to a node that has since been deleted.
#   batch/simulation            is on its way to spare-1, which looks empty to an autoscaler.
apiVersion: v1
kind: List
items:

# ---- Nodes
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: arm-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: arm64, kubernetes.io/hostname: arm-1, topology.kubernetes.io/zone: zone-a, pool: arm}}
  status: {allocatable: {cpu: "8", memory: 30Gi, pods: "110"}}
- <<: *node
  metadata: {name: ssd-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: ssd-1, topology.kubernetes.io/zone: zone-a, pool: ssd}}
- <<: *node
  metadata: {name: general-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: general-1, topology.kubernetes.io/zone: zone-b, pool: general}}
- <<: *node
  metadata: {name: spare-1, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, kubernetes.io/hostname: spare-1, topology.kubernetes.io/zone: zone-b, pool: general}}
- {apiVersion: v1, kind: Namespace, metadata: {name: batch}}

# ---- Swapped nominations
- apiVersion: v1
  kind: Pod
  metadata: {name: etl, namespace: batch}
  spec:
    nodeSelector: {pool: ssd}
    containers: &large [{name: main, image: example.com/batch, resources: {requests: {cpu: "6", memory: 16Gi}}}]
  status: {nominatedNodeName: arm-1}
- apiVersion: v1
  kind: Pod
  metadata: {name: render, namespace: batch}
  spec: {nodeSelector: {pool: arm}, containers: *large}
  status: {nominatedNodeName: ssd-1}

# ---- A stale node name
- apiVersion: v1
  kind: Pod
  metadata: {name: report, namespace: batch}
  spec:
    nodeSelector: {pool: general}
    containers: [{name: main, image: example.com/batch, resources: {requests: {cpu: "3", memory: 4Gi}}}]
  status: {nominatedNodeName: general-0}

# ---- A pod on its way to an empty node
- apiVersion: v1
  kind: Pod
  metadata: {name: simulation, namespace: batch}
  spec: {nodeSelector: {pool: general}, containers: *large}
  status: {nominatedNodeName: spare-1}

# ---- What runs already
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: queue, namespace: batch}
  spec:
    replicas: 1
    selector: {matchLabels: {app: queue}}
    template:
      metadata: {labels: {app: queue}}
      spec: &queue
        containers: [{name: queue, image: example.com/queue, resources: {requests: {cpu: "4", memory: 8Gi}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: queue-0
    namespace: batch
    labels: {app: queue}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: queue, controller: true}]
  spec: {<<: *queue, nodeName: general-1}
