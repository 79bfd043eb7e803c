"""Cohorts: from the CDM to one row per entry, or per visit, with named columns."""
