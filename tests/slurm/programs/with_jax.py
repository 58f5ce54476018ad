import jax
from jax.experimental.multihost_utils import process_allgather

jax.distributed.initialize()
gathered = process_allgather(jax.numpy.array(10 + jax.process_index()))
print(f"result: process {jax.process_index()} gathered {gathered.tolist()}")
