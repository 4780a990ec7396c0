import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("HARMONIUM_DATA")
    if not folder:
        pytest.skip("needs the public data sets: set HARMONIUM_DATA to their folder")
    return Path(folder)
