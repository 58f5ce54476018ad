"""An ordinary PyTorch DDP script: a small network on scikit-learn's handwritten digits.

    covey run -n 2 --retries 3 -- python examples/train_ddp.py --checkpoint digits.pt

It reads only the variables that torchrun also sets, and resumes from its checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # Any later, it keeps gloo's threads, which can abort an exit.
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def load() -> tuple[TensorDataset, TensorDataset]:
    images, labels = load_digits(return_X_y=True)
    tensors = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
    train_x, test_x, train_y, test_y = train_test_split(*tensors, test_size=0.2, random_state=0)
    return TensorDataset(train_x, train_y), TensorDataset(test_x, test_y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--checkpoint", type=Path, help="on a disk that every rank can read")
    options = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    is_first = dist.get_rank() == 0

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    done = 0
    if options.checkpoint and options.checkpoint.exists():
        saved = torch.load(options.checkpoint, map_location=device)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["epoch"]
        if is_first:
            print(f"resuming after epoch {done}")

    train, test = load()
    model = DistributedDataParallel(network)
    sampler: DistributedSampler[int] = DistributedSampler(train)
    for epoch in range(done + 1, options.epochs + 1):
        sampler.set_epoch(epoch)
        for images, labels in DataLoader(train, batch_size=32, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
        if is_first and options.checkpoint:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            partial = options.checkpoint.with_suffix(".partial")
            torch.save({**state, "epoch": epoch}, partial)
            partial.replace(options.checkpoint)
        if is_first:
            print(f"epoch {epoch}: loss {loss.item():.4f}")

    if is_first:
        images, labels = test.tensors
        right = network(images.to(device)).argmax(dim=1).cpu() == labels
        print(f"held-out accuracy: {right.float().mean().item():.3f}")
    del model  # If it outlived the group, freeing it could deadlock with gloo's threads.
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
