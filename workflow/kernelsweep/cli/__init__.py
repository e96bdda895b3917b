"""The `kernelsweep` command."""
