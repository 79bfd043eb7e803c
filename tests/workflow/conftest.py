import pytest
from projects import Project

SMALL = {
    "source": {"demo": {"patients": 1000}},
    "cohorts": {
        "failure": {
            "entry": {"condition": {"icd10cm": "I50"}},
            "features": {"age": "age", "sex": "sex"},
        }
    },
    "studies": {
        "trial": {
            "kind": "trials",
            "data": "results/demo/older_trial.parquet",
            "target": {"cohort": "failure"},
            "arm": "arm",
            "control": "standard",
            "time": "days",
            "event": "event",
            "covariates": ["age", "sex", "gfr"],
        }
    },
}


@pytest.fixture
def small(tmp_path):
    """A project that goes through every stage in the least time. It has not run yet."""
    return Project(tmp_path / "my project", SMALL)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The same project after an undisturbed local run."""
    project = Project(tmp_path_factory.mktemp("clean"), SMALL)
    project.run()
    return project
