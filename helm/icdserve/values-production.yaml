# Autoscaling, monitoring and TLS. Needs metrics-server, the Prometheus Operator and the Secret.
tls:
  secretName: icdserve-tls
gateway:
  autoscaling:
    enabled: true
    minReplicas: 3
triton:
  autoscaling:
    enabled: true
monitoring:
  enabled: true
