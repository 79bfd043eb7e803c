import pytest
from projects import assert_same_results, require
from slurm import can_start, running_slurm

HASTE = ["--seconds-between-status-checks", "1", "--max-status-checks-per-second", "50"]
PROFILES = {
    "slurm": ["--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", "1"],
    "cluster-generic": [],
}


@pytest.mark.parametrize("profile", PROFILES)
def test_a_cluster_gives_the_local_results(profile, small, clean):
    require(can_start(), "slurmctld, slurmd, slurm-client and munge, root, and no other Slurm")
    with running_slurm() as finished:
        small.run("--profile", profile, "--retries", "0", *HASTE, *PROFILES[profile])
        assert finished.read_text().count("JobState=COMPLETED") >= 5
    assert_same_results(small, clean)
    assert small.run().jobs == set()
