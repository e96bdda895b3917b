"""Records and runs on disk."""
