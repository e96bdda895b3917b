"""NVIDIA GPUs, through the driver API."""

import functools
import math
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import pynvml
from cuda.bindings import driver, nvrtc

from kernelsweep.base.errors import DeviceFaultError, LibraryError, UnsupportedError
from kernelsweep.data.dtypes import Array
from kernelsweep.devices.base import GUARD_BYTES, Buffer, Clocks, DeviceInfo, Launch, round_up
from kernelsweep.devices.compiler import GpuCompiler
from kernelsweep.devices.gpu import Event, Geometry, Gpu, Kernel, retried

_OUT_OF_MEMORY, _ILLEGAL_ADDRESS = 2, 700
# The errors after which, says cuda.h, the process must be ended and started again.
_STICKY = {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721}


def _call(result: tuple[Any, ...]) -> Any:
    """The one value that a binding returns after its status, if any."""
    status = result[0]
    if not status:
        return result[-1]
    if status == _OUT_OF_MEMORY:
        raise MemoryError(status.name)
    if status in _STICKY:
        raise DeviceFaultError(status.name, out_of_bounds=status == _ILLEGAL_ADDRESS)
    raise LibraryError(status.name)


def _attribute(device: Any, name: str) -> int:
    attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call(driver.cuDeviceGetAttribute(attribute, device)))


def _driver_version() -> str:
    api = _call(driver.cuDriverGetVersion())
    try:
        pynvml.nvmlInit()
        release = f"{pynvml.nvmlSystemGetDriverVersion()}, "
    except pynvml.NVMLError:
        release = ""
    return f"{release}CUDA {api // 1000}.{api % 1000 // 10}"


def _nvrtc_version() -> str:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise UnsupportedError("NVRTC is missing; pip install nvidia-cuda-nvrtc") from None
    return f"NVRTC {major}.{minor}"


class CudaDevice(Gpu):
    rewarm_s = 0.02
    most_processes = 16
    image_suffixes = (".cubin",)

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        # The driver applies CUDA_VISIBLE_DEVICES, and workers inherit it, so indices agree.
        try:
            _call(driver.cuInit(0))
            count = _call(driver.cuDeviceGetCount())
        except LibraryError as error:
            raise UnsupportedError(f"the NVIDIA driver answers {error}") from None
        except (RuntimeError, OSError):
            raise UnsupportedError("no NVIDIA driver (libcuda.so.1) is installed") from None
        if not count:
            raise UnsupportedError("no NVIDIA GPU is visible")
        if _call(driver.cuDriverGetVersion()) < 13000:
            raise UnsupportedError("the NVIDIA driver is too old; CUDA 13 needs release 580")
        version = _driver_version()
        devices = [_call(driver.cuDeviceGet(index)) for index in range(count)]
        return [
            DeviceInfo(
                kind="cuda",
                index=index,
                id=f"GPU-{uuid.UUID(bytes=bytes(_call(driver.cuDeviceGetUuid(device)).bytes))}",
                model=_call(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
                driver=version,
                memory_bytes=_call(driver.cuDeviceTotalMem(device)),
                cache_bytes=_attribute(device, "L2_CACHE_SIZE"),
            )
            for index, device in enumerate(devices)
        ]

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        _call(driver.cuInit(0))
        device = _call(driver.cuDeviceGet(info.index))
        # The primary context, because NVIDIA's libraries use that one.
        _call(driver.cuCtxSetCurrent(_call(driver.cuDevicePrimaryCtxRetain(device))))
        non_blocking = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        self.stream = int(_call(driver.cuStreamCreate(non_blocking)))
        self.multiprocessors = _attribute(device, "MULTIPROCESSOR_COUNT")
        self.spin_clock_mhz = _attribute(device, "CLOCK_RATE") / 1000
        self._start()

    @classmethod
    def compiler_for(cls, info: DeviceInfo) -> GpuCompiler:
        device = _call(driver.cuDeviceGet(info.index))
        major, minor = (_attribute(device, f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        return GpuCompiler("nvrtc", _nvrtc_version(), f"sm_{major}{minor}")

    @retried
    def allocate(self, nbytes: int) -> Buffer:
        address = int(_call(driver.cuMemAlloc(max(1, nbytes))))
        return Buffer(address, nbytes, lambda: self._release(driver.cuMemFree, address))

    def _release(self, function: Callable[..., tuple[Any, ...]], *arguments: int) -> None:
        self.synchronize()
        _call(function(*arguments))

    @retried
    def allocate_guarded(self, nbytes: int) -> Buffer:
        properties, access = driver.CUmemAllocationProp(), driver.CUmemAccessDesc()
        properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (properties.location, access.location):
            location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            location.id = self.info.index
        minimum = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        page = _call(driver.cuMemGetAllocationGranularity(properties, minimum))
        size, guard = round_up(max(1, nbytes), page), round_up(GUARD_BYTES, page)
        memory = _call(driver.cuMemCreate(size, properties, 0))
        try:
            start = int(_call(driver.cuMemAddressReserve(size + 2 * guard, 0, 0, 0)))
            _call(driver.cuMemMap(start + guard, size, 0, memory, 0))
            _call(driver.cuMemSetAccess(start + guard, size, [access], 1))
        finally:
            driver.cuMemRelease(memory)  # The mapping keeps the memory until it is unmapped.

        def free() -> None:
            self._release(driver.cuMemUnmap, start + guard, size)
            _call(driver.cuMemAddressFree(start, size + 2 * guard))

        return Buffer(start + guard, size, free)

    def upload(self, address: int, array: Array) -> None:
        if array.nbytes:
            _call(driver.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, self.stream))
            self.synchronize()

    def download(self, address: int, nbytes: int) -> Array:
        array = np.empty(nbytes, np.uint8)
        if nbytes:
            _call(driver.cuMemcpyDtoHAsync(array.ctypes.data, address, nbytes, self.stream))
        self.synchronize()
        return array

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        if nbytes:
            _call(driver.cuMemcpyDtoDAsync(destination, source, nbytes, self.stream))

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        if nbytes:
            _call(driver.cuMemsetD8Async(address, byte, nbytes, self.stream))

    def synchronize(self) -> None:
        _call(driver.cuStreamSynchronize(self.stream))

    def _synchronize_all_streams(self) -> None:
        _call(driver.cuCtxSynchronize())

    def capture(self, launches: Sequence[Launch]) -> Launch | None:
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _call(driver.cuStreamBeginCapture(self.stream, relaxed))
        with ExitStack() as owned:
            try:
                for launch in launches:
                    launch()
            finally:
                status, graph = driver.cuStreamEndCapture(self.stream)
                if not status:
                    owned.callback(driver.cuGraphDestroy, graph)
            if status:
                return None
            executable = _call(driver.cuGraphInstantiate(graph, 0))

        def replay() -> None:
            _call(driver.cuGraphLaunch(executable, self.stream))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable)
        return replay

    @functools.cached_property
    def _monitor(self) -> Any:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(self.info.id)

    def clocks(self) -> Clocks:
        try:
            kinds = pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM
            return Clocks(*(pynvml.nvmlDeviceGetClockInfo(self._monitor, kind) for kind in kinds))
        except pynvml.NVMLError:
            return Clocks()  # MIG slices and some containers hide them.

    @functools.cached_property
    def unthrottled_mhz(self) -> float:
        try:
            highest = pynvml.nvmlDeviceGetMaxClockInfo(self._monitor, pynvml.NVML_CLOCK_SM)
        except pynvml.NVMLError:
            return math.inf
        # An H100 goes one step down, from 1,980 to 1,965 MHz, under loads that it can sustain.
        return 0.99 * float(highest)

    def load(self, image: bytes) -> Callable[[str], Kernel]:
        module = _call(driver.cuModuleLoadData(image))
        return lambda name: _call(driver.cuModuleGetFunction(module, name.encode()))

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[bytes]) -> Launch:
        if geometry.shared_bytes:
            # A block gets over 48 KiB only on request.
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            if geometry.shared_bytes > _call(driver.cuFuncGetAttribute(limit, kernel)):
                _call(driver.cuFuncSetAttribute(kernel, limit, geometry.shared_bytes))
        return super().launcher(kernel, geometry, arguments)

    def _launch(self, kernel: Kernel, geometry: Geometry, arguments: int) -> None:
        grid, block, shared_bytes = geometry
        _call(driver.cuLaunchKernel(kernel, *grid, *block, shared_bytes, self.stream, arguments, 0))

    def _create_event(self) -> Event:
        return _call(driver.cuEventCreate(0))

    def _record_event(self, event: Event) -> None:
        _call(driver.cuEventRecord(event, self.stream))

    def _has_passed(self, event: Event) -> bool:
        return not driver.cuEventQuery(event)[0]  # A fault shows at the next wait.

    def _elapsed_us(self, start: Event, end: Event) -> float:
        _call(driver.cuEventSynchronize(end))
        return 1000 * float(_call(driver.cuEventElapsedTime(start, end)))
