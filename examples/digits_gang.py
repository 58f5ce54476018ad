"""Softmax regression on scikit-learn's handwritten digits, across a gang, with only NumPy.

    covey run -n 3 -- python examples/digits_gang.py

Each rank holds a share of the images. Rank 0 sums their gradients over the gang's leased port.
"""

import os
import time
from multiprocessing.connection import Client, Connection, Listener

import numpy as np
from sklearn.datasets import load_digits

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
STEPS = 300


def connect() -> list[Connection]:
    """Rank 0 gets a connection to each other rank, and they each get one to it."""
    if RANK == 0:
        with Listener(MASTER, backlog=SIZE) as listener:
            return [listener.accept() for _ in range(SIZE - 1)]
    while True:
        try:
            return [Client(MASTER)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def total(part: np.ndarray, peers: list[Connection]) -> np.ndarray:
    """The sum of every rank's `part`."""
    if RANK != 0:
        peers[0].send_bytes(part.tobytes())
        return np.frombuffer(peers[0].recv_bytes()).reshape(part.shape)
    whole = part + sum(np.frombuffer(peer.recv_bytes()).reshape(part.shape) for peer in peers)
    for peer in peers:
        peer.send_bytes(whole.tobytes())
    return whole


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    held_out = np.arange(len(labels)) % 5 == 0
    mine, truth = images[~held_out][RANK::SIZE] / 16, np.eye(10)[labels[~held_out][RANK::SIZE]]
    print(f"{len(mine)} images on {os.environ['COVEY_NODE']}")
    peers, weights = connect(), np.zeros((64, 10))
    for _ in range(STEPS):
        scores = np.exp(mine @ weights)
        errors = scores / scores.sum(axis=1, keepdims=True) - truth
        weights -= total(mine.T @ errors, peers) / np.sum(~held_out)
    if RANK == 0:
        right = (images[held_out] @ weights).argmax(axis=1) == labels[held_out]
        print(f"held-out accuracy: {right.mean():.3f}")


if __name__ == "__main__":
    main()
