"""Softmax regression on scikit-learn's digits with jax.distributed. Each process has a share.

covey run -n 2 --framework jax -- python examples/train_jax.py
"""

import os
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _jax
from sklearn.datasets import load_digits

TRAINING_ROWS = 1440
STEPS = 200


def loss(weights: jax.Array, images: jax.Array, targets: jax.Array) -> jax.Array:
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(images @ weights) * targets, axis=1))


@jax.jit
def step(weights: jax.Array, images: jax.Array, targets: jax.Array) -> jax.Array:
    return weights - jax.grad(loss)(weights, images, targets)


def main() -> None:
    # On CPUs, JAX binds to the host name's address, often 127.0.1.1, and has no setting for that.
    _jax.make_gloo_tcp_collectives = partial(
        _jax.make_gloo_tcp_collectives, interface=os.environ.get("GLOO_SOCKET_IFNAME")
    )
    # JAX reads the coordinator and the local devices from the environment, but not these two.
    jax.distributed.initialize(
        num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
        process_id=int(os.environ["JAX_PROCESS_ID"]),
    )
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    # Sorted by label, no process sees every digit, so none could learn them alone.
    used = TRAINING_ROWS - TRAINING_ROWS % jax.device_count()
    own = np.split(np.argsort(labels[:used]), jax.process_count())[jax.process_index()]
    by_row = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
    shares = images[own], np.eye(10, dtype=np.float32)[labels[own]]
    batch = [jax.make_array_from_process_local_data(by_row, share) for share in shares]

    weights = np.zeros((64, 10), np.float32)
    for _ in range(STEPS):
        weights = step(weights, *batch).block_until_ready()
    guesses = (images[TRAINING_ROWS:] @ np.asarray(weights)).argmax(axis=1)
    if jax.process_index() == 0:
        accuracy = np.mean(guesses == labels[TRAINING_ROWS:])
        print(f"held-out accuracy: {accuracy:.3f}, on {jax.process_count()} processes")


if __name__ == "__main__":
    main()
