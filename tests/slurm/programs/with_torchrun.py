import os

import torch
from torch import distributed

distributed.init_process_group("gloo")
distributed.all_reduce(total := torch.tensor(distributed.get_rank() + 1))
print(f"result: {total.item()} on {os.environ['COVEY_NODE']}\n", end="")
distributed.destroy_process_group()
