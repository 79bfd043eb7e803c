import pytest
from one_row_each import Steps

from omoptwin.config.treatments import Treatments
from omoptwin.demo.planted import confounded_stays

ROLES = {"id": "id", "features": "x*", "treatments": ["active", "inert"], "outcome": "outcome"}


@pytest.fixture(scope="session")
def study():
    def make(rows, effort="quick", compare=False, **settings):
        chosen = Treatments(kind="treatments", data="rows.csv", **ROLES | settings)
        return Steps(chosen, rows, effort=effort, compare=compare)

    return make


@pytest.fixture(scope="session")
def sound(study):
    return study(confounded_stays(4000, 200), "standard").train()
