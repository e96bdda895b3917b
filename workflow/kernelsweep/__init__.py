"""Checked kernel sweeps: which solution is fastest, and is it right?"""
