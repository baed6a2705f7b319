# The backbone on Triton, on CPUs.
triton:
  enabled: true
