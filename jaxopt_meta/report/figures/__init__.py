"""Figures of a study. Each function returns a matplotlib `Figure`, and changes no global setting."""
