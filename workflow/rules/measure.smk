# Only the rules that need a device go to a cluster. The others take seconds, and must not queue.


# Journals and Parquet files are not declared: Snakemake deletes a failed job's outputs.
rule driver:
    output:
        touch("results/{run}/done/shard-{shard}"),
    log:
        "results/{run}/logs/shard-{shard}.log",
    conda:
        NO_ENVIRONMENT
    # Devices limit these jobs, or --jobs on a cluster, but not --cores.
    threads: 0
    resources:
        **WORK.driver_resources,
    shell:
        job_command("measure {wildcards.run} {log} {wildcards.shard}")


rule measured:
    input:
        expand("results/{{run}}/done/shard-{shard}", shard=WORK.shards),
    output:
        touch("results/{run}/done/plan-{number}"),
    localrule: True


# Measures the rows that look slower than the baseline's again, into results/<run>/again/.
rule rerun:
    input:
        ancient("results/{run}/analysis"),
    output:
        touch("results/{run}/done/rerun-{number}"),
    log:
        "results/{run}/logs/rerun-{number}.log",
    conda:
        NO_ENVIRONMENT
    threads: 0
    resources:
        **WORK.rerun_resources,
    shell:
        job_command("rerun {wildcards.run} {log}")
