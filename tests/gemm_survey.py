"""A real GEMM library's solutions with the kernels that they launch, from a fresh process."""

import json
import os
import subprocess
import sys

from kernelsweep import devices
from kernelsweep.base.errors import UnsupportedError
from kernelsweep.libraries import open_library
from kernelsweep.libraries.base import WORKSPACE, LibrarySpec
from kernelsweep.ops import problem_from_key
from real_rocm import FILES, take_launches


def survey(library, problems, names=None, most=None, env=None):
    """By problem its solutions, the default first, or else why it is unsupported."""
    question = json.dumps([library, problems, names, most])
    command = [sys.executable, __file__, question]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | (env or {})
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def products(launches):
    """Without the kernels that only clear the output or add up a split sum."""
    return [launch for launch in launches if "_MT" in launch["kernel"]]


def _solutions(library, problem, names, most):
    catalogue = library.open(problem)
    sizes = {x.name: x.nbytes for x in problem.tensors} | {WORKSPACE: problem.workspace}
    buffers = {name: library.device.allocate(size + 1) for name, size in sizes.items()}
    addresses = {name: buffer.address for name, buffer in buffers.items()}
    found = []
    for name in names or list(dict.fromkeys(catalogue.heuristic() + catalogue.promising()))[:most]:
        try:
            solution = catalogue.prepare(name)
        except UnsupportedError as error:
            found.append({"name": name, "refusal": str(error)})
            continue
        take_launches()
        solution.bind(addresses, problem.scalars(0))()
        launches = take_launches()
        used = {address for launch in launches for address in launch["buffers"]}
        found.append(
            {
                "name": name,
                **{x: getattr(solution, x) for x in ("index", "label", "tile")},
                **(products(launches) or launches)[0],
                "buffers": sorted(x for x, address in addresses.items() if address in used),
            }
        )
    for buffer in buffers.values():
        buffer.free()
    return found


def _main(name, problems, names, most):
    [info] = devices.discover("hip")
    spec = LibrarySpec(name.partition("-")[0], name, str(FILES[name]))
    library, answers = open_library(spec, devices.open_device(info)), {}
    for key in problems:
        try:
            answers[key] = _solutions(library, problem_from_key(f"gemm {key}"), names, most)
        except UnsupportedError as error:
            answers[key] = str(error)
    print(json.dumps(answers))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
