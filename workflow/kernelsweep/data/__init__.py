"""Dtypes, tensors, init and bounds-check modes, and what an output may hold."""
