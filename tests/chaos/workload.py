"""The jobs of a chaos run. Each process records its own start and end, and locks what it holds."""

from dataclasses import dataclass

from covey_schemas.jobs import SubmitJob
from covey_schemas.resources import Resources

TASKS = 12
DOOMED_CODE = 7

# The kernel drops a lock when the last process of a tree goes, so a clash means two live holders.
SCRIPT = """
seconds=$1 ending=$2
me="$COVEY_JOB $COVEY_ATTEMPT ${COVEY_TASK:-$COVEY_RANK}"
echo "$me" >> starts
if [ -n "$CUDA_VISIBLE_DEVICES" ]; then
    IFS=,; set -- $CUDA_VISIBLE_DEVICES; unset IFS; shift ${COVEY_GPU:-0}
    exec 8>> "locks/$COVEY_NODE-gpu-$1"
    flock -n 8 || echo "$me found GPU $1 of $COVEY_NODE held" >> clashes
fi
if [ -n "$COVEY_PORTS" ]; then
    exec 9>> "locks/$COVEY_NODE-port-$COVEY_PORTS"
    flock -n 9 || echo "$me found port $COVEY_PORTS of $COVEY_NODE held" >> clashes
fi
sleep $seconds
eval "$ending"
echo "$me" >> ends
"""

WEIGHTS = {"single": 30, "gpu": 30, "gang": 15, "flaky": 8, "doomed": 4, "cancel": 10, "array": 3}


@dataclass(frozen=True)
class Work:
    """A job, the outcome that it must have, and the seconds after which to cancel it."""

    spec: SubmitJob
    outcome: str
    cancel_after: float | None


def invent(random, number, folder):
    (kind,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
    seconds = random.choices([0, 0.2, 1, 6], [30, 40, 27, 3])[0]
    gpus = 0 if kind == "single" else 1 if kind == "gpu" else random.randrange(2)
    fields, ending, outcome, cancel_after = {}, ":", "succeeded", None
    match kind:
        case "gang":
            fields = {"replicas": random.randint(2, 3), "per_node": random.choice([None, 1])}
        case "flaky":
            fields, ending = {"retries": 1}, '[ "$COVEY_ATTEMPT" != 1 ] || exit 3'
        case "doomed":
            ending, outcome = f"exit {DOOMED_CODE}", "failed"
        case "cancel":
            seconds, outcome, cancel_after = 900, "cancelled", random.uniform(0, 2)
        case "array":
            fields, seconds = {"array": f"0-{TASKS - 1}", "max_parallel": 4}, min(seconds, 0.2)
    name = f"{kind}-{number}"
    spec = SubmitJob(
        ["sh", "-c", SCRIPT, name, str(seconds), ending],
        job=name,
        cwd=str(folder),
        resources=Resources(gpus=gpus),
        ports=int(random.random() < 0.2),
        node_retries=1000,
        grace=1,
        **fields,
    )
    return Work(spec, outcome, cancel_after)
