"""Whether Snakemake sends its jobs to a cluster, and what they ask the scheduler for."""

import io
import math
import os
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kernelsweep.store.shard import Needs

IN_A_JOB = {"cpus_per_task": 4}
"""For computing references. A Slurm job reads its rule again, to give srun this number."""

# With any of these options, Snakemake reads the Snakefile and runs no job.
_ONLY_LOOKING = (
    *("dryrun", "lint", "list_rules", "list_target_rules", "print_compilation", "containerize"),
    *("dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary", "archive"),
    *("list_changes", "list_input_changes", "list_params_changes", "list_untracked", "unlock"),
    *("cleanup_metadata", "cleanup_shadow", "delete_all_output", "delete_temp_output"),
)


@dataclass(frozen=True)
class Cluster:
    arguments: list[str]
    """Snakemake's command line."""
    started_in: Path
    only_looking: bool
    has_gres: bool
    """The user asks for the GPU as a generic resource."""

    @classmethod
    def of(cls, workflow: Any) -> Self | None:
        """None for local jobs.

        Snakemake tells a workflow its executor only after the Snakefile has been read, which is
        too late for planning. So the command line and the profiles are read once more.
        """
        if workflow.resource_settings.nodes is None:  # Every remote executor needs --jobs.
            return None
        from snakemake.cli import parse_args
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        # --directory has taken effect by now, but paths among the arguments are from before it.
        started_in = Path(os.environ.get("PWD", ".") if workflow.overwrite_workdir else ".")
        with chdir(started_in), redirect_stderr(io.StringIO()):
            _, options = parse_args(sys.argv[1:])
        plugin = ExecutorPluginRegistry().get_plugin(options.executor or "local")
        if plugin.common_settings.local_exec:
            return None
        if options.executor == "slurm":
            from kernelsweep.flow.slurm_states import correct_plugin

            correct_plugin()
        # They would reach each job through a shell, badly quoted, and no job needs them.
        workflow.config_settings.config_args = None
        reporting = (options.report or options.reporter) and not options.report_after_run
        given = [*(options.default_resources or ()), *options.set_resources.get("driver", ())]
        return cls(
            sys.argv[1:],
            started_in,
            only_looking=bool(reporting or any(vars(options).get(x) for x in _ONLY_LOOKING)),
            has_gres="gres" in given,
        )

    def requests(self, device: str, needs: Callable[[Any], Needs]) -> dict[str, object]:
        """A rule's resources. `needs` takes a job's wildcards."""

        def runtime(wildcards: Any, attempt: int) -> int:
            return math.ceil(5 + 2 * needs(wildcards).seconds / 60) * attempt

        def mem_mb(wildcards: Any) -> int:
            return math.ceil(needs(wildcards).memory_bytes / 2**20)

        requests: dict[str, object] = {**IN_A_JOB, "runtime": runtime, "mem_mb": mem_mb}
        if device == "cpu":
            # Either of these two among the user's default resources would take a GPU.
            return requests | {"gpu": 0, "gpu_model": None, "gres": None}
        return requests | {"gpu": 0 if self.has_gres else 1}
