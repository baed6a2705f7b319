# See docs/deployment.md. Only `image` must be set.

# The image built from the project's Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

models:
  # The source of model directories. With none, the image's default English model is served.
  # Each holds NAME/config.pbtxt and NAME/VERSION/, as `icdserve export --to NAME` writes them.
  source: {}
  #  volume: {persistentVolumeClaim: {claimName: models, readOnly: true}}
  #  image: registry.example.com/icd-models:2027-01
  #  remote: ":s3,env_auth,provider=AWS:bucket/models"
  # The directory of the models inside the volume or the image.
  path: ""
  # The version of each model to serve, by its name. The gateway and Triton both get only these.
  versions: {}
  # The model for calls that name none; needed if there are several.
  default: ""
  # The image that fetches a `remote`, and a Secret of its variables, such as AWS_ACCESS_KEY_ID.
  rclone:
    image: rclone/rclone:1.73.3
    secretName: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

auth:
  enabled: true
  # A Secret with `keys` (one NAME:KEY per line) and `api-key` (the KEY that the chart's test and
  # Jobs send). Without it, a key is generated, and kept across upgrades.
  secretName: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for gRPC and HTTP.
  secretName: ""
  # Makes TLS mutual. Its ca.crt verifies clients; the chart's test and Jobs present its tls.crt.
  clientSecretName: ""

gateway:
  replicas: 2
  # Each uses about one core, so keep the CPU request equal.
  workers: 2
  # "::" on an IPv6 cluster.
  host: 0.0.0.0
  drainSeconds: 5
  graceSeconds: 20
  # Any other flags of `icdserve serve`, such as {max-tokens: 100000, audit: false}.
  settings: {}
  extraEnv: []
  # No CPU limit: throttling would show in p99.
  resources:
    requests: {cpu: 2, memory: 1Gi}
    limits: {memory: 2Gi}
  # New pods all start at once, so that they can take the load before an old Triton stops.
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 60
  maxDisrupted: 1
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]

# See values-triton-cpu.yaml and values-triton-gpu.yaml.
triton:
  enabled: false
  image: nvcr.io/nvidia/tritonserver:25.12-py3
  replicas: 2
  # ONNX Runtime's threads on the CPU; it would otherwise take one for each of the node's cores.
  threads: 2
  extraArgs: []
  extraEnv: []
  tls:
    # A Secret with tls.crt, tls.key and ca.crt, for the hop from the gateway.
    secretName: ""
    # Makes it mutual. Its ca.crt verifies the gateway, which presents its tls.crt.
    clientSecretName: ""
  # How long loading the models may take, a TensorRT engine build included.
  startupSeconds: 300
  # A volume for TensorRT engines; by default an emptyDir. A shared claim lets new pods reuse them.
  engineCache: {}
  resources:
    requests: {cpu: 2, memory: 2Gi}
    limits: {memory: 4Gi}
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  # Old pods stay this long after new ones are ready, for gateways that need the old version.
  minReadySeconds: 60
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    # 0 leaves a target out. Queue time needs a custom-metrics adapter.
    cpuPercent: 60
    queueMilliseconds: 0
  maxDisrupted: 1
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  runtimeClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]

service:
  type: ClusterIP
  annotations: {}

# An Ingress is made for each that has a host.
ingress:
  className: ""
  http: {host: "", tlsSecretName: "", annotations: {}}
  grpc: {host: "", tlsSecretName: "", annotations: {}}

networkPolicy:
  enabled: true
  # Who may call the gateway, as NetworkPolicy peers; with none, anyone may.
  clients: []
  # Who may read metrics.
  monitoring:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

serviceAccount:
  # For a cloud identity that may read the models' bucket.
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# ServiceMonitors and a PrometheusRule, which need the Prometheus Operator, and the dashboard.
monitoring:
  enabled: false
  # The labels that your Prometheus selects, such as {release: kube-prometheus-stack}.
  labels: {}
  interval: 15s
  dashboardLabels: {grafana_dashboard: "1"}
  # Where your copy of docs/runbook.md is.
  runbookUrl: docs/runbook.md
  errorBudget: 0.001
  p99Milliseconds: 250

# `helm test` passes if the default model gives this note a code with this prefix. The default note
# has enough words of each language for an English and for a Chinese model.
test:
  note: "The patient has essential hypertension.\n高血压。"
  code: I10

# Locust, as a master Job and a Job of workers.
loadtest:
  enabled: false
  # Built with --build-arg EXTRAS=loadtest; by default `image`.
  image: ""
  # Change it to run the same test again.
  run: 1
  workers: 2
  # Flags of `icdserve loadtest`. Notes of your own are under /mnt/notes.
  options: {}
  notesVolume: {}
  # Where report.json and report.html are kept; the summary is also in the master's log.
  reportVolume: {}
  resources:
    requests: {cpu: 1, memory: 512Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# `icdserve code` over many notes, as an indexed Job with one pod for each shard.
backfill:
  enabled: false
  run: 1
  shards: 8
  parallelism: 4
  # With false, each pod loads the default model and does not call the service.
  viaGateway: false
  inputVolume: {}
  inputs: ["."]
  outputVolume: {}
  format: jsonl
  # Other flags of `icdserve code`, such as {setting: inpatient, text-column: note}.
  options: {workers: 2}
  resources:
    requests: {cpu: 2, memory: 1Gi}
    limits: {memory: 3Gi}
  nodeSelector: {}
  tolerations: []
