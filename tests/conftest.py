import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the repository."""
    if not os.environ.get("OMOPTWIN_DATA"):
        pytest.skip("OMOPTWIN_DATA is not set")
    return Path(os.environ["OMOPTWIN_DATA"]).resolve()


def pytest_collection_modifyitems(items):
    """The longest modules first, so that no worker is left with one at the end."""
    first = ["test_reruns", "test_cluster", "test_every_study", "test_study", "test_examples"]
    items.sort(key=lambda item: [*first, item.path.stem].index(item.path.stem))
