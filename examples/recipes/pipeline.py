"""Two stages: each of four tasks squares its part of `numbers`, and one job adds their results."""

import os
import sys
from pathlib import Path

PARTS = 4

if sys.argv[1] == "square":
    task = int(os.environ["COVEY_TASK"])
    numbers = Path("numbers").read_text().split()[task::PARTS]
    Path(f"part-{task}").write_text(str(sum(int(number) ** 2 for number in numbers)))
else:
    print("total", sum(int(Path(f"part-{task}").read_text()) for task in range(PARTS)))
