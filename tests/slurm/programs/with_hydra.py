import os
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig


@hydra.main()
def main(config):
    folder = Path(HydraConfig.get().runtime.output_dir)
    (folder / "result").write_text(f"{config.x**2} {os.environ['SLURM_ARRAY_TASK_ID']}")


if __name__ == "__main__":
    main()
