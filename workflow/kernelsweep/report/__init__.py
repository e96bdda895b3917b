"""The HTML page, the CSV files and the closing summary."""
