"""AMD GPUs, through hip-python."""

import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rocm.bindings import hip

from kernelsweep.base.errors import DeviceFaultError, LibraryError, UnsupportedError, recast
from kernelsweep.base.status import Guard
from kernelsweep.data.dtypes import Array
from kernelsweep.devices import amdgpu, hip_runtime, rocm
from kernelsweep.devices.base import GUARD_BYTES, Buffer, Clocks, DeviceInfo, Launch, round_up
from kernelsweep.devices.compiler import GpuCompiler
from kernelsweep.devices.gpu import Event, Geometry, Gpu, Kernel, retried

KNOWN_ERRORS = _OUT_OF_MEMORY, _NO_DEVICE, _ILLEGAL_ADDRESS, *_OTHER_FAULTS = [
    hip.hipError_t[f"hipError{name}"]
    for name in (
        *("OutOfMemory", "NoDevice", "IllegalAddress"),
        *("ECCNotCorrectable", "LaunchTimeOut", "ContextIsDestroyed", "Assert", "LaunchFailure"),
    )
]
_OLDEST_RUNTIME = 60_000_000
"""hip-python asks for the device properties by a symbol that came with HIP 6."""
_ALLOCATOR_BLOCK = 2 * 2**20
_USUAL_WALL_CLOCK_KHZ = 100_000
# Older drivers leave these chips' Infinity Cache out of their topology.
_INFINITY_CACHE_BYTES = {"gfx942": 256 * 2**20, "gfx950": 256 * 2**20}
_COMPUTE_DEVICE = Path("/dev/kfd")
_RELAXED = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed


def _failure(status: Any) -> Exception:
    if status in (_ILLEGAL_ADDRESS, *_OTHER_FAULTS):
        return DeviceFaultError(status.name, out_of_bounds=status == _ILLEGAL_ADDRESS)
    hip.hipGetLastError()  # Clears it, or a library would take it for its next launch's result.
    return (MemoryError if status == _OUT_OF_MEMORY else LibraryError)(status.name)


_call = rocm.caller(_failure)


def _release(version: int) -> str:
    return f"HIP {version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"


def _start_runtime() -> tuple[int, Any, int]:
    """Its version, and the status and result of counting devices. It comes before other calls."""
    # An application that loads a table may have one already, such as its PyTorch's.
    path = next(iter(hip_runtime.loaded()), None) or rocm.library_path(rocm.RUNTIME)
    with rocm.binding_opens(path), hip_runtime.repeated_list_hidden():
        version = _call(hip.hipRuntimeGetVersion)
        status, count = hip.hipGetDeviceCount()
    return version, status, count


def _device_count() -> int:
    try:
        version, status, count = _start_runtime()
    except UnsupportedError as error:
        if str(error).startswith("libamdhip64.so: cannot open"):
            advice = "install ROCm 6 or later, or set ROCM_PATH to where it is"
            raise UnsupportedError(f"no HIP runtime (libamdhip64.so) is found; {advice}") from None
        raise UnsupportedError(f"the HIP runtime does not load: {error}") from None
    except (LibraryError, ValueError) as error:
        raise UnsupportedError(f"the HIP runtime answers {error}") from None
    if version < _OLDEST_RUNTIME:
        raise UnsupportedError(f"{_release(version)} is too old; ROCm 6 or later is needed")
    if status and status != _NO_DEVICE:
        raise UnsupportedError(f"{_release(version)} answers {status.name}")
    if status or not count:
        raise UnsupportedError(f"{_release(version)} is installed, but it sees no AMD GPU{_why()}")
    return int(count)


def _why() -> str:
    lists = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    if not _COMPUTE_DEVICE.exists():
        return f" (there is no {_COMPUTE_DEVICE}; a container needs it and /dev/dri)"
    if not os.access(_COMPUTE_DEVICE, os.R_OK | os.W_OK):
        return f" ({_COMPUTE_DEVICE} may not be opened; join the group that owns it)"
    return "".join(f" ({name} is {os.environ[name]!r})" for name in lists if name in os.environ)


def _bus_id(index: int) -> str:
    return str(_call(hip.hipDeviceGetPCIBusId, 64, index))


def _describe(index: int) -> DeviceInfo:
    properties = _call(hip.hipGetDeviceProperties, index)
    architecture = str(properties.gcnArchName)
    # Partitions of one card can share a bus id, and consumer cards have no UUID.
    uuid = _call(hip.hipDeviceGetUuid, index)
    serial = re.sub(rb"\W", b"", ctypes.string_at(int(uuid), 16)).decode()
    # Cards of several sizes go by "AMD Radeon Graphics", and a partition keeps its card's name.
    details = f"{architecture}, {properties.multiProcessorCount} CUs"
    module = amdgpu.driver_version()
    return DeviceInfo(
        kind="hip",
        index=index,
        id=f"AMD-{_bus_id(index)}-{serial}",
        model=f"{properties.name or 'AMD GPU'} ({details})",
        driver=f"{module}, " * bool(module) + _release(_call(hip.hipRuntimeGetVersion)),
        memory_bytes=properties.totalGlobalMem,
        cache_bytes=max(
            properties.l2CacheSize,
            amdgpu.last_level_cache_bytes(properties.pciDomainID, properties.pciBusID),
            _INFINITY_CACHE_BYTES.get(architecture.partition(":")[0], 0),
        ),
    )


class HipDevice(Gpu):
    can_round = True
    image_suffixes = (".co", ".hsaco")
    # ROCr's two reports: a page that is not mapped, and an address outside every aperture.
    memory_fault_report = re.compile(
        r"Memory access fault by GPU.*|HSA_STATUS_ERROR_MEMORY_(APERTURE_VIOLATION|FAULT).*"
    )

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        # The runtime applies HIP_VISIBLE_DEVICES, and workers inherit it, so indices agree.
        with recast(LibraryError, UnsupportedError, "the HIP runtime answers "):
            return [_describe(index) for index in range(_device_count())]

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        _start_runtime()
        _call(hip.hipSetDevice, info.index)
        self.stream = int(_call(hip.hipStreamCreateWithFlags, hip.hipStreamNonBlocking))
        self._images: list[bytes] = []
        properties = _call(hip.hipGetDeviceProperties, info.index)
        self.multiprocessors = properties.multiProcessorCount
        rate = hip.hipDeviceAttribute_t.hipDeviceAttributeWallClockRate
        kilohertz = _call(hip.hipDeviceGetAttribute, rate, info.index) or _USUAL_WALL_CLOCK_KHZ
        self.spin_clock_mhz = kilohertz / 1000
        self._start()

    @classmethod
    def compiler_for(cls, info: DeviceInfo) -> GpuCompiler:
        properties = _call(hip.hipGetDeviceProperties, info.index)
        # hiprtcVersion answers 9.0 whatever the release.
        release = _release(_call(hip.hipRuntimeGetVersion))
        return GpuCompiler("hiprtc", f"hiprtc of {release}", str(properties.gcnArchName))

    @retried
    def allocate(self, nbytes: int) -> Buffer:
        address = int(_call(hip.hipMalloc, max(1, nbytes)))

        def free() -> None:
            self.synchronize()
            _call(hip.hipFree, address)

        return Buffer(address, nbytes, free)

    @retried
    def allocate_guarded(self, nbytes: int) -> Buffer:
        if self.info.guard == Guard.ROUNDING:
            # Whole blocks of the allocator. What lies beside them may or may not be mapped.
            return self.allocate(round_up(max(1, nbytes), _ALLOCATOR_BLOCK))
        properties, access = hip.hipMemAllocationProp(), hip.hipMemAccessDesc()
        properties.type = hip.hipMemAllocationType.hipMemAllocationTypePinned
        access.flags = hip.hipMemAccessFlags.hipMemAccessFlagsProtReadWrite
        for location in (properties.location, access.location):
            location.type = hip.hipMemLocationType.hipMemLocationTypeDevice
            location.id = self.info.index
        minimum = hip.hipMemAllocationGranularity_flags.hipMemAllocationGranularityMinimum
        page = _call(hip.hipMemGetAllocationGranularity, properties, minimum)
        size, guard = round_up(max(1, nbytes), page), round_up(GUARD_BYTES, page)
        # ROCm mishandles several mappings in one reservation, and a release before the unmapping.
        # So there is one of each, undone in the reverse order.
        with ExitStack() as undo:
            start = int(_call(hip.hipMemAddressReserve, size + 2 * guard, 0, None, 0))
            undo.callback(_call, hip.hipMemAddressFree, start, size + 2 * guard)
            memory = _call(hip.hipMemCreate, size, properties, 0)
            undo.callback(_call, hip.hipMemRelease, memory)
            _call(hip.hipMemMap, start + guard, size, 0, memory, 0)
            undo.callback(_call, hip.hipMemUnmap, start + guard, size)
            _call(hip.hipMemSetAccess, start + guard, size, access, 1)
            undo.callback(self.synchronize)
            return Buffer(start + guard, size, undo.pop_all().close)

    def _copy(self, destination: int, source: int, nbytes: int, kind: Any) -> None:
        if nbytes:
            _call(hip.hipMemcpyAsync, destination, source, nbytes, kind, self.stream)

    def upload(self, address: int, array: Array) -> None:
        kind = hip.hipMemcpyKind.hipMemcpyHostToDevice
        self._copy(address, array.ctypes.data, array.nbytes, kind)
        self.synchronize()

    def download(self, address: int, nbytes: int) -> Array:
        array = np.empty(nbytes, np.uint8)
        self._copy(array.ctypes.data, address, nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToHost)
        self.synchronize()
        return array

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        self._copy(destination, source, nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToDevice)

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        if nbytes:
            _call(hip.hipMemsetAsync, address, int(byte), nbytes, self.stream)

    def synchronize(self) -> None:
        _call(hip.hipStreamSynchronize, self.stream)

    def _synchronize_all_streams(self) -> None:
        _call(hip.hipDeviceSynchronize)

    def capture(self, launches: Sequence[Launch]) -> Launch | None:
        _call(hip.hipStreamBeginCapture, self.stream, _RELAXED)
        refused = False
        try:
            for launch in launches:
                launch()
        except (LibraryError, UnsupportedError):
            refused = True  # These launches have run before, so it is the capture that it minds.
        finally:
            status, graph = hip.hipStreamEndCapture(self.stream)
        executable = None
        if status:
            self._recover_stream()
        elif graph is not None:
            status, executable = hip.hipGraphInstantiateWithFlags(graph, 0)
            _call(hip.hipGraphDestroy, graph)
        if refused or status or executable is None:
            hip.hipGetLastError()
            return None

        def replay() -> None:
            _call(hip.hipGraphLaunch, executable, self.stream)

        weakref.finalize(replay, hip.hipGraphExecDestroy, executable)
        return replay

    def _recover_stream(self) -> None:
        """HIP refuses all work on a stream whose capture was invalidated, until another ends well.

        A new stream is the last resort, since a hipBLASLt handle serves only 64.
        """
        try:
            _call(hip.hipStreamBeginCapture, self.stream, _RELAXED)
            _call(hip.hipGraphDestroy, _call(hip.hipStreamEndCapture, self.stream))
        except LibraryError:
            self.stream = int(_call(hip.hipStreamCreateWithFlags, hip.hipStreamNonBlocking))

    def clocks(self) -> Clocks:
        return amdgpu.clocks(_bus_id(self.info.index))

    def load(self, image: bytes) -> Callable[[str], Kernel]:
        self._images.append(image)  # The runtime may read a code object only at its first launch.
        module = _call(hip.hipModuleLoadData, image)
        return functools.partial(_call, hip.hipModuleGetFunction, module)

    def _launch(self, kernel: Kernel, geometry: Geometry, arguments: int) -> None:
        grid, block, shared_bytes = geometry
        launch = hip.hipModuleLaunchKernel
        _call(launch, kernel, *grid, *block, shared_bytes, self.stream, arguments, None)

    def _create_event(self) -> Event:
        return _call(hip.hipEventCreate)

    def _record_event(self, event: Event) -> None:
        _call(hip.hipEventRecord, event, self.stream)

    def _has_passed(self, event: Event) -> bool:
        if pending := hip.hipEventQuery(event)[0]:
            hip.hipGetLastError()  # A library would take "not ready" for its next launch's result.
        return not pending

    def _elapsed_us(self, start: Event, end: Event) -> float:
        _call(hip.hipEventSynchronize, end)
        return 1000 * float(_call(hip.hipEventElapsedTime, start, end))
