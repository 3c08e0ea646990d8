"""Fits a line with PyTorch's data parallelism, and resumes from its checkpoint after a failure.

It is written for torchrun, and knows nothing of rankd.
"""

import os
import time

import torch
import torch.distributed as dist

CHECKPOINT = "checkpoint.pt"
STEPS = 100


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    first = 0
    if os.path.exists(CHECKPOINT):
        first, weights = torch.load(CHECKPOINT)
        model.load_state_dict(weights)
        print(f"rank {rank} is resuming from step {first}")
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.02)
    inputs = torch.linspace(rank, rank + 1, 16).unsqueeze(1)

    for step in range(first, STEPS):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(parallel(inputs), 3 * inputs + 1).backward()
        optimizer.step()
        time.sleep(0.02)
        if rank == 0 and (step + 1) % 10 == 0:
            torch.save((step + 1, model.state_dict()), CHECKPOINT + ".new")
            os.replace(CHECKPOINT + ".new", CHECKPOINT)
            print(f"step {step + 1} on {size} ranks: slope {model.weight.item():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
