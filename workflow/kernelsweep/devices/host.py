"""What Linux says about this machine's processor and memory."""

import os
import platform
import re
from pathlib import Path


def read_if_present(path: str | Path) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _cpuinfo(field: str) -> str | None:
    found = re.search(rf"^{field}\s*: (.+)$", read_if_present("/proc/cpuinfo"), re.MULTILINE)
    return found[1].strip() if found else None


def processor_model() -> str:
    """With the family and model numbers: virtual machines give many generations one name."""
    name = _cpuinfo("model name") or platform.machine()
    numbers = [f"{f} {n}" for f in ("cpu family", "model", "CPU part") if (n := _cpuinfo(f))]
    return f"{name} ({', '.join(numbers).replace('cpu ', '')})" if numbers else name


def processor_mhz() -> float | None:
    text = _cpuinfo("cpu MHz")
    return float(text) if text else None


def last_level_cache_bytes() -> int:
    paths = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [
        int(size[1]) * 1024
        for path in paths
        if (size := re.match(r"(\d+)K", read_if_present(path)))
    ]
    return max(sizes, default=32 * 2**20)


def thread_count() -> int:
    return len(os.listdir("/proc/self/task"))  # noqa: PTH208


def physical_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def memory_bytes() -> int:
    """Physical memory, or a container's or a cluster job's limit if that is lower."""
    limits = [physical_bytes()]
    own = re.search(r"^0::/(.*)$", read_if_present("/proc/self/cgroup"), re.MULTILINE)
    group = Path(own[1] if own else "")
    files = [Path("/sys/fs/cgroup", level, "memory.max") for level in (group, *group.parents)]
    for file in (*files, Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if (text := read_if_present(file).strip()).isdigit():
            limits.append(int(text))
    return min(limits)
