"""Mappers and updaters for the tests. Job processes import them from here."""

import operator
import os
import signal
import time
from pathlib import Path

import numpy as np

import covey
from covey import imru
from examples.kmeans import Assign, Recentre

SMALL = covey.Resources(cpus=0.1)


def job(**fields):
    usual = {"name": "test", "dataset": range(2), "map": Echo, "reduce": operator.add}
    small = {"mapper_resources": SMALL, "update_resources": SMALL}
    return imru.Job(**usual | small | {"update": Send([1])} | fields)


def attempt():
    return int(os.environ.get("COVEY_ATTEMPT", 0))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Echo:
    def __init__(self, partition):
        self.partition = partition

    def map(self, value):
        return value


class Send:
    """Broadcasts each of `inputs`, and gives what comes back as a result."""

    def __init__(self, inputs):
        self.inputs, self.done = list(inputs), 0

    def initialize(self):
        return imru.Again(self.inputs[0])

    def update(self, reduced):
        self.done += 1
        if self.done == len(self.inputs):
            return imru.Done(reduced)
        return imru.Again(self.inputs[self.done], result=reduced)


class Noise(Echo):
    """Numbers whose sum depends on the order of adding."""

    def map(self, length):
        random = np.random.default_rng(self.partition.index)
        return (random.normal(size=length) * 10.0 ** random.integers(-4, 4)).astype(np.float32)


class Gated(Echo):
    """Given a path, says that it has got there, and waits for the path to exist."""

    def map(self, value):
        if isinstance(value, Path):
            value.with_suffix(".reached").touch()
            while not value.exists():
                time.sleep(0.02)
            return 0
        return value


class Append:
    """A result handler that writes a line to a file."""

    def __init__(self, path):
        self.path = path

    def __call__(self, result):
        with self.path.open("a") as file:
            print(result, file=file)

    def read(self):
        return list(map(int, self.path.read_text().split()))


class PausingRecentre(Recentre):
    """Halts in round 3 of attempt 1, and round 6 of attempt 2, so that a test can strike."""

    rounds = 0

    def __init__(self, start, folder):
        super().__init__(start)
        self.folder = folder

    def update(self, totals):
        self.rounds += 1
        if attempt() in (1, 2) and self.rounds == 3 * attempt():
            (self.folder / f"paused-{attempt()}").touch()
            time.sleep(600)
        return super().update(totals)


def digits():
    """The points, the start, and scikit-learn's centres."""
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_digits

    points = load_digits().data / 7
    start = points[:10]
    fitted = KMeans(10, init=start, n_init=1, tol=0, algorithm="lloyd").fit(points)
    return points, start, fitted.cluster_centers_


def kmeans(dataset, update, **fields):
    return job(dataset=dataset, map=Assign, reduce=imru.add, update=update, **fields)


def bits(results):
    return [(inertia, centres.tobytes()) for inertia, centres in results]
