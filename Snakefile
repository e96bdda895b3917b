# sweep.yaml -> shards -> results/<run>/records -> results/<run>/analysis -> reports/<run>
# docs/pipeline.md draws the rules, and shows how to use this file as a module.
#
#   snakemake --cores N [measure] [--config sweep=FILE run=NAME new=true baseline=NAME]
#   snakemake --profile profiles/slurm ...
import shlex
import sys

from snakemake.utils import min_version

from kernelsweep.exports import TUNING_FILES
from kernelsweep.jobs.attach import attach

min_version("9.27")

# Jobs run Snakemake's own Python, since a run is bound to the libraries that planning saw. So each
# rule opts out of a conda environment, which `snakemake --lint` would otherwise ask for.
# That Python is no `params`: to store any, Snakemake imports pandas, which takes 0.3 s.
PYTHON = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
NO_ENVIRONMENT = lambda wildcards: None
job_command = lambda arguments: f"{PYTHON} -P -m kernelsweep.jobs {arguments}"
WORK = attach(workflow, config)


wildcard_constraints:
    run=WORK.runs,
    shard=r"\d+",
    number=r"\d+",


# Snakemake would not remake a missing file under an existing report, so every result is named.
rule all:
    input:
        WORK.results,
    localrule: True


rule measure:
    input:
        WORK.results if WORK.gate else WORK.measured,
    localrule: True


include: "workflow/rules/measure.smk"
include: "workflow/rules/report.smk"
