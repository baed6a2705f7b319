"""Run a Triton server on this machine for `--triton local`."""
