"""PyTorch as a library, for the CPU, CUDA and ROCm."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

from kernelsweep.base.cache import digest
from kernelsweep.base.errors import LibraryError, UnsupportedError
from kernelsweep.devices.base import Device, Launch
from kernelsweep.libraries.base import (
    LIBRARY_SHARE,
    Addresses,
    Catalogue,
    Collected,
    Library,
    LibrarySpec,
    Solution,
)
from kernelsweep.libraries.pytorch.adapter import ADAPTERS, Step, Tensors, converted
from kernelsweep.libraries.pytorch.graphs import Graphs, empty_cache, use_stream
from kernelsweep.libraries.pytorch.views import view
from kernelsweep.ops import FAMILIES
from kernelsweep.ops.base import Problem, Scalars

NATIVE, WIDENED = "native", "f32"
_TYPES = {"f64", "f32", "f16", "bf16", "c64", "c128", "i32", "i8"}
NARROW = ("f16", "bf16")
_ALIGNMENT = 16
"""Its allocator gives at least this, and some of its kernels count on it."""
_MOST_CAPTURED_BYTES = 2**30
"""A graph holds a second set of outputs, and a launch this large gains nothing from it."""
_WIDENED_COPIES = 8
"""Each of a timing's two launches holds its tensors in f32 and a result, and a call makes another
result in f32."""
_Result = TypeVar("_Result")


class PyTorch(Library):
    variables = ("TORCH_", "PYTORCH_", "ATEN_", "ONEDNN_", "DNNL_", "MKL_", "MIOPEN_", "CUDNN_")

    def __init__(self, spec: LibrarySpec, device: Device) -> None:
        super().__init__(spec, device)
        self.version = str(torch.__version__)
        self.build = digest(torch.version.git_version, torch.__config__.show())
        # Another thread would not queue its work on our stream, nor count in `cpu_us`.
        torch.autograd.set_multithreading_enabled(False)
        if not device.is_host:
            require_gpu_build(device)
            use_gpu(device)
            use_stream(device)
            device.empty_library_cache = empty_cache

    def open(self, problem: Problem) -> Catalogue:
        if module := FAMILIES.get(problem.op):
            importlib.import_module(f"{__package__}.{module}")
        if type(problem) not in ADAPTERS:
            raise UnsupportedError(f"PyTorch has no adapter for {problem.op}")
        lacking = {t.dtype.name for t in problem.tensors} - _TYPES
        if lacking and not ADAPTERS[type(problem)].solutions:
            raise UnsupportedError(f"PyTorch is not run with {', '.join(sorted(lacking))}")
        return _Calls(self.device, problem)


def require_gpu_build(device: Device) -> None:
    kind = device.info.kind
    if not getattr(torch.version, kind) or not torch.cuda.is_available():
        raise UnsupportedError(f"PyTorch {torch.__version__} is not built for device {kind}")


def use_gpu(device: Device) -> None:
    torch.cuda.set_device(device.info.index)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def _translated(call: Callable[[], _Result]) -> _Result:
    try:
        return call()
    except torch.OutOfMemoryError as error:
        raise MemoryError(str(error).partition("\n")[0]) from None
    except (RuntimeError, ValueError) as error:
        declined = isinstance(error, NotImplementedError) or "not implemented" in str(error)
        cause = str(error).partition("\n")[0]
        raise (UnsupportedError if declined else LibraryError)(f"PyTorch: {cause}") from None


class _Calls(Catalogue):
    def __init__(self, device: Device, problem: Problem) -> None:
        self._device, self._problem, self._adapter = device, problem, ADAPTERS[type(problem)]
        self._adapter.vet(problem)
        self._outputs = [tensor.name for tensor in problem.tensors if tensor.role != "in"]
        self._narrow = [tensor for tensor in problem.tensors if tensor.dtype.name in NARROW]
        self._returned = [x for x in self._outputs if x not in self._adapter.in_place(problem)]
        usual = [NATIVE, WIDENED] if self._narrow else [NATIVE]
        own = self._adapter.solutions
        self._names = _translated(lambda: own(problem, device)) if own else usual
        self._graphs = Graphs(device)

    def close(self) -> None:
        if not self._device.is_host:
            self._graphs.close()

    def heuristic(self) -> list[str]:
        return self._names

    def prepare(self, name: str) -> Solution:
        if name not in self.heuristic():
            raise UnsupportedError(f"PyTorch has {' and '.join(self.heuristic())} for this problem")
        widened = {tensor.name for tensor in self._narrow} if name == WIDENED else set()
        needed = _WIDENED_COPIES * sum(t.nbytes for t in self._narrow if t.name in widened)
        if not self._device.is_host and needed > LIBRARY_SHARE * self._device.info.memory_bytes:
            raise UnsupportedError(
                f"too big for the device: its copies in f32 need about {needed / 2**30:,.1f} GiB"
            )
        return Solution(
            functools.partial(self._bind, name),
            alignment={tensor.name: _ALIGNMENT for tensor in self._problem.tensors},
            capturable=self._problem.bytes_moved <= _MOST_CAPTURED_BYTES,
            capture=self._graphs.capture,
            unguarded=tuple(x for x in self._outputs if x in self._returned or x in widened),
        )

    def _bind(self, name: str, addresses: Addresses, scalars: Scalars) -> Launch:
        ours = Tensors(
            {t.name: view(self._device, t, addresses[t.name]) for t in self._problem.tensors}
        )
        ours.scalars, ours.solution = scalars, name
        bind = self._widened if name == WIDENED else self._adapter.bind
        step = _translated(lambda: bind(self._problem, ours))
        results: Mapping[str, torch.Tensor] = {}

        def launch() -> None:
            nonlocal results
            results = {}  # Their memory can then serve this launch.
            returned = _translated(step)
            results = returned or {}

        def collect() -> None:
            for x, result in converted(results).items():
                ours[x].copy_(result.detach().reshape(ours[x].shape))

        return Collected(launch, collect)

    def _widened(self, problem: Problem, ours: Tensors) -> Step:
        """What mixed-precision code does. The conversions both ways are part of the time."""
        wide = Tensors({**ours, **{t.name: ours[t.name].float() for t in self._narrow}})
        wide.scalars, wide.solution = ours.scalars, ours.solution
        step = self._adapter.bind(problem, wide)

        def widened() -> Mapping[str, torch.Tensor]:
            for tensor in self._narrow:
                if tensor.role != "out":
                    # Through `data`, or autograd would refuse what it has saved as changed.
                    wide[tensor.name].data.copy_(ours[tensor.name])
            results = {t.name: wide[t.name] for t in self._narrow if t.role != "in"}
            results |= converted(step() or {})
            return {x: each.to(ours[x].dtype) for x, each in results.items()}

        return widened
