"""Runs solutions in disposable workers: screen, admit, confirm."""
