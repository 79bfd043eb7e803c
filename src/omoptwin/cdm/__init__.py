"""From CDM tables to drug eras, lab series, exposures and cohorts."""
