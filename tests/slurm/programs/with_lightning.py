"""Each rank alone would learn its own number, so only both together learn their mean."""

import lightning
import torch


class Mean(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.value = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch):
        return (self.value - batch.mean()) ** 2

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.25)


trainer = lightning.Trainer(
    accelerator="cpu", devices=1, num_nodes=2, strategy="ddp", max_epochs=20, barebones=True
)
trainer.fit(model := Mean(), torch.utils.data.DataLoader(torch.tensor([2.0, 8.0])))
found = type(trainer.strategy.cluster_environment).__name__
print(f"result: node {trainer.node_rank} of {found} learned {model.value.item():.3f}")
