"""An ordinary Hydra program. Each run writes its loss into its own folder."""

from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig


@hydra.main()
def main(config):
    loss = (config.rate - 0.1) ** 2
    folder = Path(HydraConfig.get().runtime.output_dir)
    (folder / "loss.txt").write_text(f"rate {config.rate}: loss {loss:.4f}\n")


if __name__ == "__main__":
    main()
