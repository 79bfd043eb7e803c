"""Here and not in the metadata, which a job's conda environment lacks."""

VERSION = "0.2.0"
