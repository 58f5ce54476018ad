import pytest

import covey


@pytest.fixture(scope="session")
def client(cluster):
    with covey.connect(cluster.url) as client:
        yield client
