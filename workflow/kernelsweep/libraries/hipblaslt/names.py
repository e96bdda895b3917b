"""Solutions' names, which hipBLASLt gives only through C++ functions that return a std::string.

On x86-64 such a function takes the address of its result as a hidden first argument.
"""

import ctypes
from ctypes import c_char, c_size_t, c_void_p

from kernelsweep.libraries.hipblaslt.api import Algo, HipBlasLtApi

# A solution's name is its kernel's, with the settings that are passed at run time.
FUNCTIONS = ("getSolutionNameFromAlgo", "getKernelNameFromAlgo")
_OPERATOR_DELETE = "_ZdlPv"


class String(ctypes.Structure):
    """libstdc++'s, which the tag cxx11 in a symbol vouches for."""

    _fields_ = (("text", c_void_p), ("length", c_size_t), ("short_text", c_char * 16))


def symbol(function: str) -> str:
    return f"_ZN13hipblaslt_ext{len(function)}{function}B5cxx11EPvR22_hipblasLtMatmulAlgo_t"


class Namer:
    def __init__(self, api: HipBlasLtApi) -> None:
        self._api, self._library = api, api.file.raw

    def name(self, algo: Algo) -> str:
        """Empty if this build cannot tell."""
        solution, kernel = FUNCTIONS
        if name := self._ask(solution, algo):
            return name
        # Several solutions can share a kernel.
        return (name := self._ask(kernel, algo)) and f"{name}#{algo.index}"

    def _ask(self, function: str, algo: Algo) -> str:
        if (call := getattr(self._library, symbol(function), None)) is None:
            return ""
        result = String()
        call(ctypes.byref(result), c_void_p(self._api.handle), ctypes.byref(algo))
        text = ctypes.string_at(result.text, result.length)
        if result.text != ctypes.addressof(result) + String.short_text.offset:
            getattr(self._library, _OPERATOR_DELETE)(c_void_p(result.text))
        return text.decode(errors="replace")
