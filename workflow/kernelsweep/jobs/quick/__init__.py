"""`run --quick`: every check of a kernel file, with provisional times that no run stores."""
