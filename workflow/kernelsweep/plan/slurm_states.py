"""Two ends of a job that snakemake-executor-plugin-slurm 2.8 mistakes for "still running".

It would wait for ever, and never retry: on sacct's "CANCELLED by 1000", and on PREEMPTED where a
partition cancels its pre-empted jobs.
"""

import importlib
from collections.abc import Mapping
from typing import Any


def corrected(states: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str]:
    """By job id. `before` is the previous answer: a requeued job is briefly PREEMPTED."""
    return {
        job: "CANCELLED" if state == before.get(job) == "PREEMPTED" else state.partition(" ")[0]
        for job, state in states.items()
    }


def correct_plugin() -> None:
    plugin: Any = importlib.import_module("snakemake_executor_plugin_slurm")
    query = plugin.query_job_status
    last: Mapping[str, str] = {}

    async def query_and_correct(*arguments: object) -> tuple[dict[str, str] | None, float | None]:
        nonlocal last
        states, duration = await query(*arguments)
        if states is None:
            return None, duration
        before, last = last, states
        return corrected(states, before), duration

    plugin.query_job_status = query_and_correct
