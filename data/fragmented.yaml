# A synthetic cluster with 36 of its 48 GPUs free, and only one whole node, which belongs to another team.
# A training job needs two whole nodes. The notebook on gpu-4 asks not to be disrupted.
apiVersion: v1
kind: List
items:

- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: serving}, value: 1000}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: training}, value: 100}

# ---- Nodes
- &node
  apiVersion: v1
  kind: Node
  status: {allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}}
  metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1, pool: h100}}
- <<: *node
  metadata: {name: gpu-2, labels: {kubernetes.io/hostname: gpu-2, pool: h100}}
- <<: *node
  metadata: {name: gpu-3, labels: {kubernetes.io/hostname: gpu-3, pool: h100}}
- <<: *node
  metadata: {name: gpu-4, labels: {kubernetes.io/hostname: gpu-4, pool: h100}}
- <<: *node
  metadata: {name: gpu-5, labels: {kubernetes.io/hostname: gpu-5, pool: h100}}
- <<: *node
  metadata: {name: gpu-6, labels: {kubernetes.io/hostname: gpu-6, pool: h100}}
  spec: {taints: [{key: example.com/team, value: vision, effect: NoSchedule}]}

# ---- What runs
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: chat, namespace: serving}
  spec:
    replicas: 2
    selector: {matchLabels: {app: chat}}
    template:
      metadata: {labels: {app: chat}}
      spec: &chat
        priorityClassName: serving
        containers: [{name: main, image: example.com/chat, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: chat-0, namespace: serving, labels: {app: chat}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat, controller: true}]}
  spec: {<<: *chat, nodeName: gpu-1}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: chat-1, namespace: serving, labels: {app: chat}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: chat, controller: true}]}
  spec: {<<: *chat, nodeName: gpu-1}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: embed, namespace: serving}
  spec:
    replicas: 1
    selector: {matchLabels: {app: embed}}
    template:
      metadata: {labels: {app: embed}}
      spec: &embed
        priorityClassName: serving
        containers: [{name: main, image: example.com/embed, resources: {limits: {cpu: "16", nvidia.com/gpu: "2"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: embed-0, namespace: serving, labels: {app: embed}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: embed, controller: true}]}
  spec: {<<: *embed, nodeName: gpu-2}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: eval, namespace: batch}
  spec:
    replicas: 1
    selector: {matchLabels: {app: eval}}
    template:
      metadata: {labels: {app: eval}}
      spec: &eval
        containers: [{name: main, image: example.com/eval, resources: {limits: {cpu: "32", nvidia.com/gpu: "4"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: eval-0, namespace: batch, labels: {app: eval}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: eval, controller: true}]}
  spec: {<<: *eval, nodeName: gpu-3}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: sweep, namespace: batch}
  spec:
    replicas: 1
    selector: {matchLabels: {app: sweep}}
    template:
      metadata: {labels: {app: sweep}}
      spec: &sweep
        containers: [{name: main, image: example.com/sweep, resources: {limits: {cpu: "24", nvidia.com/gpu: "3"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: sweep-0, namespace: batch, labels: {app: sweep}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: sweep, controller: true}]}
  spec: {<<: *sweep, nodeName: gpu-5}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: notebook, namespace: ml}
  spec:
    replicas: 1
    selector: {matchLabels: {app: notebook}}
    template:
      metadata: {labels: {app: notebook}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
      spec: &notebook
        containers: [{name: main, image: example.com/notebook, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: notebook-0, namespace: ml, labels: {app: notebook}, annotations: {karpenter.sh/do-not-disrupt: "true"}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: notebook, controller: true}]}
  spec: {<<: *notebook, nodeName: gpu-4}
  status: {phase: Running}

# ---- What waits
- apiVersion: batch/v1
  kind: Job
  metadata: {name: pretrain, namespace: ml}
  spec:
    parallelism: 2
    template:
      metadata: {labels: {job-name: pretrain}}
      spec: &pretrain
        priorityClassName: training
        restartPolicy: Never
        containers: [{name: main, image: example.com/pretrain, resources: {limits: {cpu: "90", nvidia.com/gpu: "8"}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-0, namespace: ml, labels: {job-name: pretrain}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: *pretrain
  status: {phase: Pending}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-1, namespace: ml, labels: {job-name: pretrain}, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: *pretrain
  status: {phase: Pending}
