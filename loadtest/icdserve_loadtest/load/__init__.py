"""Run open-loop load tests against a gateway with Locust: `icdserve loadtest`."""
