"""What the Snakefile calls: choosing and planning a run, and the jobs of its rules."""
