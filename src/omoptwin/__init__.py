"""Simulated patients and predictions from an OMOP CDM database."""
