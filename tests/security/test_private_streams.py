"""With one user, observers read jobs' output, but not that of what runs beside them."""

import pytest

import covey
from covey.client.beside import Beside
from covey_schemas.output import Cursor, ReadOutput


def test_only_whoever_started_a_process_beside_reads_it(head):
    with covey.connect(head.tokens["submit"]) as owner:
        job = owner.submit(["sleep", "600"], env={"SECRET": "hush"})
        group = owner.call(lambda it: it.job(job.id).start([Beside("echo $SECRET")]))
        assert owner.call(lambda _: group.communicate(None)).stdout == b"hush\n"
        for role, token in head.tokens.items():
            with covey.connect(token) as other:
                with pytest.raises(covey.Rejected, match="whoever started it"):
                    other.ask(ReadOutput("far", [Cursor(group.members[0].id)]))
                if role != "submit":
                    with pytest.raises(covey.Rejected, match=r"may not send process\.start"):
                        other.job(job.id).exec(["env"])
        job.cancel()
        job.wait()
