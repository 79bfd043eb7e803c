# omoptwin run --profile cluster-generic. Needs `pip install snakemake-executor-plugin-cluster-generic`.
# The command is Slurm's: put your scheduler's in its place.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  sbatch --parsable --cpus-per-task={threads} --mem={resources.mem_mb} --time={resources.runtime}
  --output=.snakemake/cluster-%j.log {resources.accelerator}
cluster-generic-cancel-cmd: scancel
jobs: 50
retries: 2
latency-wait: 60
keep-going: true
default-resources:
  accelerator: "''"

# Only these rules train, so only they ask for a GPU. Clusters want either --gpus or --gres.
# set-resources:
#   train: &gpu
#     accelerator: "'--gpus=1'"
#     # accelerator: "'--gres=gpu:1'"
#   search_wide: *gpu
#   search_fine: *gpu
#   experiment: *gpu
