"""k-means on scikit-learn's handwritten digits, checked against scikit-learn's own result.

python examples/kmeans.py            on the cluster
python examples/kmeans.py --local    in this process
"""

import sys

import numpy as np

import covey
from covey import imru

CLUSTERS = 10


class Assign:
    """Holds some points, and sums those nearest to each centre."""

    def __init__(self, partition: imru.Partition) -> None:
        data = partition.data
        self.points = np.load(data) if isinstance(data, str) else data

    def map(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        distances = ((self.points[:, None] - centres) ** 2).sum(axis=2)
        members = np.eye(len(centres))[distances.argmin(axis=1)]
        return members.T @ self.points, members.sum(axis=0), distances.min(axis=1).sum()


class Recentre:
    """Moves each centre to the mean of its points, until none moves."""

    def __init__(self, start: np.ndarray) -> None:
        self.centres = start

    def initialize(self) -> imru.Again:
        return imru.Again(self.centres)

    def update(self, totals: tuple[np.ndarray, np.ndarray, float]) -> imru.Again | imru.Done:
        sums, counts, inertia = totals
        before, counts = self.centres, counts[:, None]
        self.centres = np.where(counts > 0, sums / np.maximum(counts, 1), before)
        if np.array_equal(self.centres, before):
            return imru.Done((inertia, self.centres))
        return imru.Again(self.centres, result=(inertia, self.centres))


def main() -> None:
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_digits

    points = load_digits().data
    start = points[:CLUSTERS]
    job = imru.Job(
        name="k-means",
        dataset=np.array_split(points, 12),
        mappers=4,
        map=Assign,
        reduce=imru.add,
        update=Recentre(start),
        mapper_resources=covey.Resources(cpus=0.2),
        update_resources=covey.Resources(cpus=0.2),
    )
    results = job.run_local() if "--local" in sys.argv else job.run()
    for number, (inertia, _) in enumerate(results, 1):
        print(f"round {number:2}: inertia {inertia:,.0f}")
    theirs = KMeans(CLUSTERS, init=start, n_init=1, tol=0, algorithm="lloyd").fit(points)
    difference = np.abs(results[-1][1] - theirs.cluster_centers_).max()
    print(f"largest difference from scikit-learn's centres: {difference:.1e}")


if __name__ == "__main__":
    main()
