"""The disposable process in which solutions are checked and timed."""
