"""What Linux's amdgpu driver says about a GPU. Containers may hide any of it."""

import re
from pathlib import Path

from kernelsweep.devices.base import Clocks
from kernelsweep.devices.host import read_if_present

SYSFS = Path("/sys")


def driver_version() -> str:
    """Empty for the driver that comes with the kernel."""
    return read_if_present(SYSFS / "module/amdgpu/version").strip()


def clocks(bus_id: str) -> Clocks:
    device = SYSFS / "bus/pci/devices" / bus_id.lower()

    def megahertz(sensor: int, levels: str) -> float | None:
        for path in device.glob(f"hwmon/*/freq{sensor}_input"):
            if (hertz := read_if_present(path).strip()).isdecimal():
                return int(hertz) / 1e6
        # A list of levels, such as "1: 2100Mhz *", in which the star marks the present one.
        level = re.search(r"(\d+) *mhz *\*", read_if_present(device / levels).lower())
        return float(level[1]) if level else None

    return Clocks(megahertz(1, "pp_dpm_sclk"), megahertz(2, "pp_dpm_mclk"))


def last_level_cache_bytes(domain: int, bus: int) -> int:
    """0 if unknown. HIP reports only the L2, which on MI300X is 4 MiB before 256 MiB more."""

    def properties(folder: Path) -> dict[str, int]:
        pairs = re.findall(r"^(\w+) (\d+)$", read_if_present(folder / "properties"), re.MULTILINE)
        return {name: int(value) for name, value in pairs}

    for node in SYSFS.glob("class/kfd/kfd/topology/nodes/*"):
        own = properties(node)
        # A location is bus << 8 | device << 3 | function. A node with no SIMD is a CPU.
        place = own.get("domain", 0), own.get("location_id", 0) >> 8
        if own.get("simd_count") and place == (domain, bus):
            sizes = (properties(cache).get("size", 0) for cache in node.glob("caches/*"))
            return 1024 * max(sizes, default=0)
    return 0
