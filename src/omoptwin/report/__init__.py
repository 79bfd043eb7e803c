"""Findings, masking, verdicts, figures and the page."""
