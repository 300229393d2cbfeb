"""Plots. Only this folder and the report import matplotlib."""
