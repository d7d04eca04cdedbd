tag: "1"
replicas: 2
gpus: 8
maxUnavailable: 0
model: small
