import dask
import pytest


@pytest.fixture
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield
