"""What the Snakefile calls: the start of a run, and the jobs of its rules."""
