"""Choosing a sweep's devices, its run and its baseline, and cutting it into shards."""
