"""A run against its baseline: a verdict and a reason for each row, and the gate's status."""
