"""`python -m covey.slurm COMMAND ...` is what each installed command runs."""

import gc
import sys

from covey.slurm.record import PROGRAM

if sys.argv[1] == PROGRAM:
    from covey.slurm.launching.job_process import main

    main(sys.argv[1:])
else:
    gc.disable()
    from covey.slurm.main import run

    run(sys.argv[1], sys.argv[2:])
