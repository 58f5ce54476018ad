import pytest

import covey


@pytest.fixture(scope="session")
def client(cluster):
    with covey.connect(cluster.url) as client:
        yield client


@pytest.fixture
def pool(client, tmp_path):
    with client.executor(cwd=tmp_path) as pool:
        yield pool


@pytest.fixture
def held():
    """A function that says it has begun with a file `began-NAME`, and returns once `go` exists."""

    def held(name):
        import os
        import time

        with open(f"began-{name}", "a") as began:
            print(os.getpid(), file=began)
        while not os.path.exists("go"):
            time.sleep(0.02)
        return name

    return held
