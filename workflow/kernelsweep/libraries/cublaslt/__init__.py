"""cuBLASLt: its default, its heuristic list and its configuration space."""
