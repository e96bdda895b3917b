# The default scheduler solves an integer program at every step: three times slower at 1,000 jobs.
scheduler: greedy
keep-going: true
# kernelsweep takes file locks of its own, which a kill cannot leave behind.
nolock: true
rerun-incomplete: true
# The plan decides what is measured. Other triggers would rebuild a report that is up to date.
rerun-triggers: mtime
