"""Plotly figures as plain data. Importing plotly itself would double a small report's time."""
