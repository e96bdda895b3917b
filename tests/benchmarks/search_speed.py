"""A whole `search` run against a loop of 2 + 10 unchecked calls of every solution.

python tests/benchmarks/search_speed.py RUN [SHARE]

The whole loop takes half an hour. With a SHARE under 1 it runs on a random part of each list, and
is scaled up. Loading kernels does not scale so, and is then left out, which favours the loop.
"""

import random
import sys
import time

from speed_runs import (
    buffers_for,
    measure_from_nothing,
    open_cublaslt,
    problem_keys,
    searching_sweep,
)

from kernelsweep.ops import problem_from_key

COLD_CALLS, HOT_CALLS = 2, 10


def loop(device, catalogue, rotation, names):
    for name in names:
        launch = catalogue.prepare(name).bind(rotation.addresses(0), rotation.scalars)
        for calls in (COLD_CALLS, HOT_CALLS):
            for _ in range(calls):
                launch()
            device.synchronize()


def looping_seconds(keys, share):
    start = time.monotonic()
    device, library = open_cublaslt()
    total = time.monotonic() - start
    for key in keys:
        start, problem = time.monotonic(), problem_from_key(key)
        catalogue, rotation = library.open(problem), buffers_for(device, problem)
        names = list(dict.fromkeys(catalogue.all()))
        listing = time.monotonic() - start
        sample = random.Random(0).sample(names, min(len(names), max(50, int(share * len(names)))))
        for name in sample if share < 1 else ():
            catalogue.prepare(name).bind(rotation.addresses(0), rotation.scalars)()
        device.synchronize()
        start = time.monotonic()
        loop(device, catalogue, rotation, sample)
        calls = (time.monotonic() - start) * len(names) / len(sample)
        print(f"{key:34}{len(names):8,} solutions, {listing:.1f} s to list, {calls:.1f} s to call")
        total += listing + calls
        rotation.close()
        catalogue.close()
    print(f"{device.info.model}, {library.version}")
    return total


if __name__ == "__main__":
    share = float(sys.argv[2]) if sys.argv[2:] else 1
    ours = measure_from_nothing(searching_sweep(), sys.argv[1])
    print(f"search: {ours:.1f} s")
    theirs = looping_seconds(problem_keys(), share)
    print(
        f"the loop, from {share:.1%} of it: {theirs:.0f} s, which is {theirs / ours:.1f}x as long"
    )
