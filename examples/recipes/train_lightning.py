"""Lightning on the ranks that covey starts. They share the numbers, and all learn their mean."""

import os

import lightning
import torch


class Mean(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch):
        return ((self.value - batch) ** 2).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.25)


trainer = lightning.Trainer(
    strategy="ddp",
    devices=int(os.environ["LOCAL_WORLD_SIZE"]),
    num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
    max_epochs=20,
    barebones=True,
)
trainer.fit(model := Mean(), torch.utils.data.DataLoader(torch.arange(8.0), batch_size=8))
print(f"rank {trainer.global_rank} of {trainer.world_size} learned {model.value.item():.2f}")
