import warnings

import numpy as np
import pytest

from harmonium import RBM, read_data

PARTNER = str.maketrans("DEKR", "KRDE")


@pytest.fixture(scope="session")
def family_file(tmp_path_factory):
    """Residues 24 to 35 of the wild type, of which 24 and 29 are insertions. It lacks site 10.

    Sites 2 and 8 pair up, site 1 is nearly always W, and the others are random.
    """
    rng = np.random.default_rng(0)
    letters = rng.choice(list("DEKR"), (400, 11))
    letters[:, 0] = rng.choice(list("WF"), 400, p=[0.97, 0.03])
    letters[:, 7] = np.char.translate(letters[:, 1], PARTNER)
    rows = [f".{row[:4]}.{row[4:]}" for row in map("".join, letters)]
    path = tmp_path_factory.mktemp("family") / "family.a2m"
    others = "".join(f">relative{n}\n{row}\n" for n, row in enumerate(rows))
    path.write_text(f">WILD/24-35 an enzyme\nhWDEEgRRKKE-D\n{others}")
    return path


@pytest.fixture(scope="session")
def family(family_file):
    with warnings.catch_warnings(action="ignore"):
        return read_data(family_file)


@pytest.fixture(scope="session")
def model(family):
    return RBM(8, hidden="drelu", n_iter=70, random_state=0).fit(family)
