# Snakemake applies this to every run, beside any --profile.

# The workflow takes a lock of its own, which needs no --unlock after a kill.
nolock: true
rerun-incomplete: true
