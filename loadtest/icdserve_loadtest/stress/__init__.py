"""Check a gateway's latency, goodput and memory SLOs: `icdserve stress`."""
