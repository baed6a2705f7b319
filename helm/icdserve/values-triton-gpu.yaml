# The backbone on Triton with TensorRT, one GPU for each pod.
triton:
  enabled: true
  startupSeconds: 1800
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 16Gi, nvidia.com/gpu: 1}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # CPU use says little about a GPU's load.
  autoscaling:
    cpuPercent: 0
    queueMilliseconds: 5
