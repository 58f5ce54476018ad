"""Fits a line with MultiWorkerMirroredStrategy. Each worker reads only its own node's files.

    covey run --near points --framework tensorflow -- python examples/train_tensorflow.py

Each file of the data set holds lines of `x,y`. The chief has no rows, and prints the result.
"""

import os

import numpy as np
import tensorflow as tf

STEPS = 100


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    paths = filter(None, os.environ["COVEY_PARTITIONS"].split(","))
    tables = [np.loadtxt(path, delimiter=",", ndmin=2) for path in paths]
    x, y = np.concatenate([np.empty((0, 2)), *tables]).astype(np.float32).T
    with strategy.scope():
        line = tf.Variable([0.0, 0.0], aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((line[0] * x + line[1] - y) ** 2)
        own = [tape.gradient(loss, line), tf.cast(tf.size(x), tf.float32)]
        gradient, rows = tf.distribute.get_replica_context().all_reduce("SUM", own)
        line.assign_sub(0.3 * gradient / rows)
        return rows

    train = tf.function(lambda x, y: strategy.run(step, (x, y)))
    for _ in range(STEPS):
        rows = train(x, y)
    if strategy.cluster_resolver.task_type == "chief":
        slope, intercept = line.numpy()
        print(f"y = {slope:.4f} x + {intercept:.4f}, from {int(rows)} rows")


if __name__ == "__main__":
    main()
