"""Comparing a run with its baseline, and measuring suspect rows again."""
