import numpy as np
import pytest

from tests.on_triton.helpers import require_triton


@pytest.fixture
def triton():
    """The interpreter computes in NumPy, on the cells past an edge too."""
    require_triton()
    with np.errstate(all="ignore"):
        yield
