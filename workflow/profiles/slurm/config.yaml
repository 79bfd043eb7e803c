# omoptwin run --profile slurm. Needs `pip install snakemake-executor-plugin-slurm`.
executor: slurm
jobs: 50
# Each retry has twice the memory, and training goes on from its last checkpoint.
retries: 2
latency-wait: 60
keep-going: true

# Without job accounting (sacct), Snakemake would wait for ever:
# slurm-status-command: squeue

# default-resources:
#   slurm_account: my_account
#   slurm_partition: cpu

# Only these rules train, so only they ask for a GPU. Clusters want either `gpu` or `gres`.
# set-resources:
#   train: &gpu
#     slurm_partition: gpu
#     gpu: 1                # sbatch --gpus=1
#     # gres: "'gpu:1'"     # sbatch --gres=gpu:1
#   search_wide: *gpu
#   search_fine: *gpu
#   experiment: *gpu
