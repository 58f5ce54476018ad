"""Logistic regression by Newton's method, on scikit-learn's breast cancer data.

    python examples/logistic_regression.py

Results are printed as they come. The last line compares the weights with scikit-learn's.
"""

import numpy as np

import covey
from covey import imru


class Derivatives:
    """Holds some rows, and gives their loss with its gradient and Hessian."""

    def __init__(self, partition: imru.Partition) -> None:
        self.rows, self.labels = partition.data

    def map(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        scores = self.rows @ weights
        chances = np.exp(-np.logaddexp(0, -scores))
        return {
            "loss": (np.logaddexp(0, scores) - self.labels * scores).sum(),
            "gradient": self.rows.T @ (chances - self.labels),
            "hessian": (self.rows.T * (chances * (1 - chances))) @ self.rows,
        }


class Newton:
    """Minimises the loss plus half the squared length of the weights."""

    def __init__(self, features: int) -> None:
        self.weights = np.zeros(features)

    def initialize(self) -> imru.Again:
        return imru.Again(self.weights)

    def update(self, total: dict[str, np.ndarray]) -> imru.Again | imru.Done:
        loss = total["loss"] + self.weights @ self.weights / 2
        curvature = total["hessian"] + np.eye(len(self.weights))
        step = np.linalg.solve(curvature, total["gradient"] + self.weights)
        self.weights -= step
        if np.abs(step).max() < 1e-9:
            return imru.Done((loss, self.weights))
        return imru.Again(self.weights, result=(loss, self.weights))


def main() -> None:
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression

    rows, labels = load_breast_cancer(return_X_y=True)
    rows = np.column_stack([(rows - rows.mean(axis=0)) / rows.std(axis=0), np.ones(len(rows))])
    job = imru.Job(
        name="logistic regression",
        dataset=[(rows[part::3], labels[part::3]) for part in range(3)],
        map=Derivatives,
        reduce=imru.add,
        update=Newton(rows.shape[1]),
        mapper_resources=covey.Resources(cpus=0.25),
        update_resources=covey.Resources(cpus=0.25),
    )
    with job.submit() as handle:
        for number, result in enumerate(handle.results(progress=True), 1):
            loss, weights = result
            print(f"round {number:2}: loss {loss:.6f}")
    print(f"accuracy on the training rows: {((rows @ weights > 0) == labels).mean():.3f}")
    theirs = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    difference = np.abs(weights - theirs.fit(rows, labels).coef_[0]).max()
    print(f"largest difference from scikit-learn's weights: {difference:.1e}")


if __name__ == "__main__":
    main()
