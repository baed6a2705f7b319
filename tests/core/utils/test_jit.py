import os
import subprocess
import sys

KERNEL = """
from icdserve.utils.jit import jit
from sample.scaling import scale

@jit
def compute(value):
    return scale(value)
"""
CALLEE = """
from icdserve.utils.jit import jit
from sample.constants import (
    FACTOR,
)

@jit
def scale(value):
    return value * FACTOR
"""


def test_cached_kernel_is_recompiled_only_when_its_sources_change(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    sources = {"__init__": "", "kernel": KERNEL, "scaling": CALLEE, "constants": "FACTOR = 2"}
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)

    def run_kernel():
        script = "from sample.kernel import compute as c; print(c(5), len(c.stats.cache_hits))"
        output = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path)
        result, cache_hit_count = map(int, output.split())
        return result, cache_hit_count

    assert run_kernel() == (10, 0)
    os.utime(package / "kernel.py", (0, 0))
    (package / "unrelated.py").write_text("FACTOR = 9")
    assert run_kernel() == (10, 1)
    (package / "constants.py").write_text("FACTOR = 3")
    assert run_kernel() == (15, 0)
