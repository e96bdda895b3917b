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
        **REQUESTS,
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m kernelsweep.jobs measure {wildcards.run} {log} {wildcards.shard}"


rule measured:
    input:
        expand("results/{{run}}/done/shard-{shard}", shard=SHARDS),
    output:
        touch("results/{run}/done/plan-{number}"),
