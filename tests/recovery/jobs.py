"""Jobs that leave evidence of each start, and that end when a test lets them."""

from tests.harness import wait_for

HELD = (
    "echo $COVEY_ATTEMPT $$ >> $COVEY_JOB.starts; "
    # It ends with its keeper, so that a test which fails leaves nothing running.
    "until [ -e $COVEY_JOB.go ]; do kill -0 $PPID || exit; sleep 0.05; done; "
    "exit $(cat $COVEY_JOB.go)"
)


class Held:
    """A job that is running once this returns."""

    def __init__(self, client, folder, **options):
        self.job = client.submit(HELD, cwd=folder, **options)
        self._stem = folder / self.job.id
        wait_for(lambda: self.starts and self.job.view().state == "running", what="its start")

    @property
    def starts(self):
        """The attempt and pid of each process that has run."""
        path = self._stem.with_suffix(".starts")
        lines = path.read_text().splitlines() if path.exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    @property
    def pid(self):
        return self.starts[-1][1]

    def let_end(self, code=0):
        draft = self._stem.with_suffix(".draft")
        draft.write_text(str(code))
        draft.rename(self._stem.with_suffix(".go"))

    def check_ran_once(self, code=0):
        self.let_end(code)
        view = self.job.wait(90)
        assert (view.exit_code, view.attempt) == (code, 1), view
        assert [attempt for attempt, _ in self.starts] == [1]


def count(client, kind):
    """How many events of a type the log has."""
    return len(list(client.events(types=[kind])))
