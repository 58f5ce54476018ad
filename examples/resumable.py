"""PyTorch training that outlives time limits, pre-emption and changes of size.

covey run -n 2 --preemptible --time-limit 1h --time-retries 9 --warn USR1@2m -- \
    python examples/resumable.py state.pt
"""

import argparse
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

asked_to_stop = []
for number in (signal.SIGUSR1, signal.SIGTERM):
    # Before the slow imports, since either signal would otherwise end the process.
    signal.signal(number, lambda number, frame: asked_to_stop.append(number))


def train():
    import torch
    from torch import distributed, nn

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--pause", type=float, default=0, help="seconds, to make a step slow")
    options = parser.parse_args()

    rank, size = distributed.get_rank(), distributed.get_world_size()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    first = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["step"]
    parallel = nn.parallel.DistributedDataParallel(model)
    if rank == 0:
        print(f"attempt {os.environ['COVEY_ATTEMPT']} begins at step {first} with {size} ranks")

    loss = float("nan")
    for step in range(first, options.steps):
        # The step alone decides the batch, so a restart changes nothing.
        inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(step * size + rank))
        loss = nn.functional.mse_loss(parallel(inputs), inputs.sum(1, keepdim=True).sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(options.pause)
        # Ranks get the signal at different moments, and must all stop after the same step.
        distributed.all_reduce(stops := torch.tensor(len(asked_to_stop)))
        # A node that dies gives no warning, so it also saves at intervals.
        if rank == 0 and (stops or step % 100 == 50):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state | {"step": step + 1}, draft := f"{options.checkpoint}.new")
            os.replace(draft, options.checkpoint)
        if stops:
            return 99

    if rank == 0:
        weights = str([one.tolist() for one in model.parameters()])
        print(f"weights {hashlib.sha256(weights.encode()).hexdigest()[:16]}, loss {loss:.3f}")
    return 0


def main():
    # Imported any later, it keeps gloo's threads alive, and one can abort Python as it exits.
    import torch.distributed.nn  # noqa: F401
    from torch import distributed

    distributed.init_process_group("gloo")
    code = train()
    distributed.barrier()
    distributed.destroy_process_group()
    sys.exit(code)


main()
