"""Checking the very launches that were timed: the same graph, addresses, workspace and pace.

It follows the samples, so it disturbs no time. Whatever a solution has learnt from them, it now
meets other inputs at the same addresses, or outputs that hold plausible wrong numbers.
"""

import random
from collections.abc import Mapping, Sequence

from kernelsweep.base.status import Status
from kernelsweep.data.fill import fill, generator
from kernelsweep.data.modes import DEFAULT_INIT_MODE, Init
from kernelsweep.data.tensor import Tensor
from kernelsweep.devices.base import Comparison, Unchanged
from kernelsweep.libraries.base import Addresses
from kernelsweep.worker.check import ROUNDED_MORE, CheckResult
from kernelsweep.worker.kept_results import KeptResults
from kernelsweep.worker.late_work import late_work
from kernelsweep.worker.locate import locate
from kernelsweep.worker.resources import Resources
from kernelsweep.worker.rotation import Rotation
from kernelsweep.worker.staging import Staged
from kernelsweep.worker.timing import Timer

_COPIES_COMPARED = 3
_PASSED = CheckResult(Status.OK)


class TimedCheck:
    """For the solutions of one round. The rotation is of no further use afterwards."""

    def __init__(
        self,
        resources: Resources,
        rotation: Rotation,
        init: str,
        shuffler: random.Random,
        *,
        new_data: bool,
    ) -> None:
        """The launches were timed on `init`, and keep that data unless they get `new_data`."""
        self._resources, self._device, self._rotation = resources, resources.device, rotation
        self._shuffler, self._changes_data = shuffler, new_data
        problem, seed = resources.problem, resources.setup.seed
        other_seed = shuffler.randrange(seed + 1, seed + 2**32)
        data = problem.case_data(
            Init.parse(DEFAULT_INIT_MODE if new_data else init), other_seed if new_data else seed
        )
        self._staged = staged = Staged(
            resources.device, problem, data.with_scalars(rotation.scalars), blas=resources.blas
        )
        self._inputs = [t for t in problem.tensors if t.role == "in"]
        try:
            self._timed_inputs = self._copy_of(self._inputs)
            self._before, self._at_the_end = (self._copy_of(staged.outputs) for _ in range(2))
        except Exception:
            self.close()
            raise
        self._kept_results = KeptResults(resources, rotation, self._timed_inputs, init)
        inouts = [tensor for tensor in staged.outputs if tensor.role == "inout"]
        self._put(inouts, rotation.addresses(rotation.copies), staged.originals)
        self._put(inouts, self._before, staged.originals)
        self._outputs = [tensor for tensor in staged.outputs if tensor.role == "out"]
        for t in () if self._changes_data else self._outputs:
            numbers = fill(DEFAULT_INIT_MODE, t.dtype, t.shape, generator(other_seed, t.name))
            resources.device.write(self._before[t.name], t, numbers, 0)

    def close(self) -> None:
        self._staged.close()

    def _copy_of(self, tensors: Sequence[Tensor]) -> dict[str, int]:
        copies = {tensor.name: self._staged.reserve(tensor.nbytes) for tensor in tensors}
        self._put(tensors, copies, self._rotation.addresses(0))
        return copies

    def _put(self, tensors: Sequence[Tensor], into: Addresses, source: Mapping[str, int]) -> None:
        for tensor in tensors:
            self._device.copy(into[tensor.name], source[tensor.name], tensor.nbytes)

    def run(self, timer: Timer) -> CheckResult:
        remembers, alone = None, _PASSED
        if self._changes_data:
            remembers = self._kept_results.find(timer)  # First, while all that it learnt is there.
            # The outputs start as this solution leaves them: right, for the old data.
            timer.queue_plain([0])()
            self._put(self._outputs, self._before, self._rotation.addresses(0))
            alone = self._compare(timer, [0], plain=True)
        if alone.status.failed:
            return alone
        queued = self._compare_sample(timer)
        # A capture misses what a call does on the host. The call is not to blame for that, but a
        # fault that comes and goes must not get a second chance.
        if (
            queued.status.failed
            and timer.has_own_graph
            and self._compare_sample(timer).status.failed
        ):
            timer.drop_graph()
            queued = self._compare_sample(timer)
            if timer.samples and not queued.status.failed:
                timer.samples = [timer.sample() for _ in range(len(timer.samples) + 1)][1:]
        if remembers and not queued.status.failed:
            return CheckResult(Status.WRONG, remembers)
        return alone if queued.status == Status.OK else queued

    def _compare_sample(self, timer: Timer) -> CheckResult:
        return self._compare(timer, timer.next_copies(), plain=False)

    def _compare(self, timer: Timer, copies: list[int], *, plain: bool) -> CheckResult:
        """Some of the copies that the launches go through, and always the last."""
        resources, staged, last = self._resources, self._staged, copies[-1]
        others = sorted(set(copies) - {last})
        chosen = [last, *self._shuffler.sample(others, min(len(others), _COPIES_COMPARED - 1))]
        places = [self._rotation.addresses(copy) for copy in chosen]

        def launch() -> None:
            for at in places:
                self._put(self._inputs, at, staged.originals)
                self._put(staged.outputs, at, self._before)
            timer.bind_again(copies, chosen)
            wait = timer.queue_plain(copies) if plain else timer.queue(copies)
            # At once, before any work that is still under way elsewhere can finish the output.
            timer.collect(last)
            self._put(staged.outputs, self._at_the_end, places[0])
            for copy in chosen[1:]:
                timer.collect(copy)
            wait()

        def replayed() -> bool:
            return timer.replays and not plain  # Binding again can cost a timer its graphs.

        written = {t.name: Unchanged(places[0][t.name], t.nbytes) for t in staged.outputs}
        late = late_work(self._device, resources.watchdog, launch, written, replayed=replayed)
        result = self._judge(places, [self._at_the_end, *places[1:]])
        for at in places:
            self._put(self._inputs, at, self._timed_inputs)
            self._put(staged.outputs, at, self._before)  # Or the next one would find its answer.
        return CheckResult(Status.WRONG, late) if late else result

    def _judge(
        self, inputs_at: Sequence[Addresses], outputs_at: Sequence[Addresses]
    ) -> CheckResult:
        staged, device = self._staged, self._device
        kept = [
            (t.name, Unchanged(at[t.name], t.nbytes, staged.originals[t.name]))
            for at in inputs_at
            for t in self._inputs
        ]
        tight = [each for at in outputs_at for each in staged.comparisons(at)]
        # Not the references, whose time is no fault of a solution's.
        with self._resources.watchdog.launching():
            tallies, offsets = device.inspect(tight, [each for _, each in kept])
        for (name, _), offset in zip(kept, offsets, strict=True):
            if offset is not None:
                detail = f"a timed launch changed its input {name} at byte {offset:,}"
                return CheckResult(Status.WRONG, detail)
        if not any(tally.wrong for tally in tallies):
            return _PASSED
        if beyond := staged.beyond_loose_bound(*outputs_at):
            place, output = divmod(beyond[0], len(staged.outputs))
            comparison = staged.comparisons(outputs_at[place])[output]
            return self._wrong(staged.outputs[output], comparison)
        count = max(tally.wrong for tally in tallies)
        detail = f"a timed launch has {count:,} elements {ROUNDED_MORE}"
        return CheckResult(Status.LESS_PRECISE, detail)

    def _wrong(self, tensor: Tensor, comparison: Comparison) -> CheckResult:
        poison = self._staged.poison[tensor.name]
        where, wrong_map = locate(self._device, tensor, comparison, poison, gaps=False)
        how = "after its inputs changed" if self._changes_data else "on an output with old numbers"
        return CheckResult(Status.WRONG, f"in a timed launch, {how}: {where}", None, wrong_map)
