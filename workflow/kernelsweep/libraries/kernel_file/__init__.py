"""A user's own kernel file with its parameter grid."""
