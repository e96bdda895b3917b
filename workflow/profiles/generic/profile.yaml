# Snakemake adds profiles/default to this one. docs/clusters.md names the commands that you give.
executor: cluster-generic
jobs: 16
retries: 4
latency-wait: 60
# A job's own words, such as the refusal of another GPU model, reach the terminal only this way.
show-failed-logs: true
