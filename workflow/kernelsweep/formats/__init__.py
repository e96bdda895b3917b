"""Other tools' files: reading their logs and results, and writing what their libraries load."""
