# Snakemake adds profiles/default to this one. docs/clusters.md says how to set a partition.
executor: slurm
jobs: 16
retries: 4
latency-wait: 60
# A job's own words, such as the refusal of another GPU model, reach the terminal only this way.
show-failed-logs: true
slurm-requeue: true
# With sacct, the plugin waits for ever on a cluster that keeps no accounts.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
