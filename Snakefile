# sweep.yaml -> shards -> results/<run>/records -> results/<run>/analysis -> reports/<run>
#
#   snakemake --cores N [measure] [--config sweep=FILE run=NAME new=true baseline=NAME]
#   snakemake --profile profiles/slurm ...
import atexit
import sys

from snakemake.utils import min_version

from kernelsweep.plan.cluster import IN_A_JOB, Cluster
from kernelsweep.plan.command_line import is_only_looking
from kernelsweep.jobs.invocation import start
from kernelsweep.store.run import NAME_PATTERN

min_version("9.27")

# Jobs run Snakemake's own Python, since a run is bound to the libraries that planning saw. So each
# rule opts out of a conda environment, which `snakemake --lint` would otherwise ask for.
PYTHON, NO_ENVIRONMENT = sys.executable, lambda wildcards: None


wildcard_constraints:
    run=NAME_PATTERN,
    shard=r"\d+",
    number=r"\d+",


# A cluster job parses this file again. It needs only its own rule, and must not plan.
REPORT, MEASURED, SHARDS, REQUESTS, MEASURES_AGAIN = [], [], [], IN_A_JOB, False
if workflow.is_main_process:
    invocation = start(
        config,
        workflow.config_settings.config_args or [],
        dry=is_only_looking(workflow),
        cluster=Cluster.of(workflow),
    )
    REPORT = [str(invocation.run.report / "index.html")]
    MEASURED = [str(invocation.measured)]
    SHARDS, REQUESTS = invocation.shards, invocation.requests
    MEASURES_AGAIN = invocation.measures_again
    if "devices" in REQUESTS:
        workflow.register_resource("devices", invocation.devices)
    # Not onsuccess, which is skipped when there is nothing to be done. --lint and --dag execute
    # nothing, and their output must stay clean.
    atexit.register(lambda: invocation.finish(executed=bool(workflow.execution_settings)))


onstart:
    invocation.commit()


# MEASURED is named here too: Snakemake would not remake a missing file under an existing report.
rule all:
    input:
        MEASURED,
        REPORT,


rule measure:
    input:
        MEASURED,


include: "workflow/rules/measure.smk"
include: "workflow/rules/report.smk"


# Only drivers go to a cluster. The rest takes seconds, and must not queue for a GPU node.
workflow.localrules(*(each.name for each in workflow.rules if each.name != "driver"))
