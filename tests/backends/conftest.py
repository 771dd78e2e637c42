import os

import pytest

import graphscope as gs
from graphscope.backends.opencl.runner import shared_driver


@pytest.fixture(scope="module")
def driver():
    try:
        return shared_driver()
    except gs.GraphscopeError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
