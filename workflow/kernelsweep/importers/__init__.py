"""Reading other tools' logs, tables and results."""
