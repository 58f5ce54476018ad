import json

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def square(number):
    """Each waits for the other, so both nodes must take part."""
    import os
    import time
    from pathlib import Path

    Path(f"{number}.began").touch()
    while len(list(Path().glob("*.began"))) < 2:
        time.sleep(0.1)
    return number**2, os.environ["COVEY_NODE"]


provider = SlurmProvider("gpu", nodes_per_block=2, launcher=SrunLauncher(), walltime="00:05:00")
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], strategy_period=1)):
    results = [future.result() for future in (square(3), square(4))]
    states = [status.state.name for status in provider.status(list(provider.resources))]
print(json.dumps({"results": results, "states": states}))
