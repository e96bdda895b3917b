"""The registry of devices. A back end is imported only when it is asked for."""

import pkgutil

from kernelsweep.base.errors import BadInputError, UnsupportedError
from kernelsweep.devices.base import Device, DeviceInfo

# In the order in which `auto` tries them.
DEVICES = {
    "hip": "kernelsweep.devices.hip:HipDevice",
    "cuda": "kernelsweep.devices.cuda:CudaDevice",
    "cpu": "kernelsweep.devices.cpu:CpuDevice",
}
DEVICE_CHOICES = ("auto", *DEVICES)
_ADVICE = {
    "hip": "on x86-64 Linux: pip install 'hip-python[libraries]'",
    "cuda": "install the extra: pip install 'kernelsweep[cuda]'",
    "cpu": "install kernelsweep again",
}


def device_class(kind: str) -> type[Device]:
    try:
        found: type[Device] = pkgutil.resolve_name(DEVICES[kind])
    except ImportError as error:
        raise UnsupportedError(f"the module {error.name} is missing; {_ADVICE[kind]}") from None
    return found


def discover(choice: str) -> list[DeviceInfo]:
    """The visible devices of one kind and one model: a run never mixes models."""
    for kind in DEVICES if choice == "auto" else [choice]:
        try:
            found = device_class(kind).discover()
        except UnsupportedError as error:
            reason = error
        else:
            return [info for info in found if info.model == found[0].model]
    raise BadInputError(f"device {choice} cannot be used: {reason}")


def open_device(info: DeviceInfo) -> Device:
    return device_class(info.kind)(info)
