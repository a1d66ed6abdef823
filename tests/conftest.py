import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setattr("platformdirs.user_cache_path", lambda name: folder)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real_data():
    if "RAYSPACE_DATA" not in os.environ:
        pytest.skip("RAYSPACE_DATA does not name the folder of public light fields")
    return Path(os.environ["RAYSPACE_DATA"])
