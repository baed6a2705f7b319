"""How many CPUs this process may use, which in a container is fewer than the host has."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

# The files that hold a quota and its period, in cgroups v2 and v1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def count_usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        # No limit is written as "max" or as -1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cpus, math.ceil(quota / period))
    return cpus
