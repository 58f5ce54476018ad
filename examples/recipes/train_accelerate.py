"""Accelerate on the ranks that covey starts. They share the points, and all learn one slope."""

import torch
from accelerate import Accelerator

accelerator = Accelerator()
points = torch.utils.data.TensorDataset(torch.ones(8, 1), torch.arange(8.0).unsqueeze(1))
batches = torch.utils.data.DataLoader(points, batch_size=8 // accelerator.num_processes)
line = torch.nn.Linear(1, 1, bias=False)
optimizer = torch.optim.SGD(line.parameters(), lr=0.25)
model, optimizer, batches = accelerator.prepare(line, optimizer, batches)

for _ in range(20):
    for inputs, targets in batches:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()

rank, size = accelerator.process_index, accelerator.num_processes
print(f"rank {rank} of {size} learned {line.weight.item():.2f}")
accelerator.wait_for_everyone()
accelerator.end_training()
