"""What an action needs, and what the token alone can learn of that."""

import signal

from tests.dashboard.acting import post, secret_file
from tests.dashboard.served import Served

DRAIN = {"type": "node.drain", "data": {"node": "a"}}


def test_an_action_needs_the_token_and_a_secret_that_nothing_gives_away(fresh):
    job = fresh.covey("submit", "--", "true").stdout.strip()
    served = Served(fresh, env={"COVEY_DASHBOARD_TOKEN": "fixed-for-prometheus"})
    file, cancel = secret_file(served), {"type": "job.cancel", "data": {"job": job}}
    secret, cookie = file.read_text().strip(), {"Cookie": f"covey-{served.port}={served.token}"}
    assert file.stat().st_mode & 0o777 == 0o600
    for headers in (served.bearer, cookie, {**cookie, "Covey-Secret": served.token}):
        assert post(served, headers, cancel)[0] == 403
    assert post(served, cookie, cancel, f"/api/actions?secret={secret}")[0] == 403
    assert post(served, {"Covey-Secret": secret}, cancel)[0] == 401
    both = {**cookie, "Covey-Secret": secret}
    assert post(served, {**both, "Host": "other.example"}, cancel)[0] == 403
    assert post(served, both, cancel, "/api/jobs")[0] == 405
    assert served.request("/api/actions", cookie, "OPTIONS")[0] == 405
    for body, status, words in (
        (b"\xff", 400, "is JSON"),
        ({"type": "job.submit", "data": {"command": ["true"]}}, 400, "not one of job.cancel"),
        ({"type": "job.hold", "data": {}}, 400, "job"),
        (DRAIN, 409, "there is no node a"),
    ):
        found = post(served, both, body)
        assert found[0] == status and words in found[1]
    assert fresh.json("show", job)["state"] == "waiting"

    assert post(served, both, cancel)[0] == 200
    assert fresh.covey("wait", job, check=False).returncode
    assert fresh.json("show", job)["state"] == "cancelled"
    for path in ("", "metrics", "api/actions", "api/users", "api/queue", f"api/jobs/{job}"):
        status, headers, body = served.request(f"/{path}?token={served.token}", {})
        assert status == 200 and secret not in f"{headers}{body}"
    served.process.send_signal(signal.SIGTERM)
    written = served.process.stdout.read() + served.process.stderr.read()
    assert secret not in served.link + written + fresh.logs() and not file.exists()


def test_an_export_takes_no_action(lab):
    assert lab.api("actions")["commands"] == []
    assert post(lab, {**lab.bearer, "Covey-Secret": ""}, DRAIN)[0] == 405


def test_a_bad_choice_of_accounts_is_named(lab):
    assert "not user, group, node or label:KEY" in lab.api("users", 400, by="team")["error"]
    assert "days" in lab.api("users", 400, days=0)["error"]
    assert lab.api("users", days=10**12)["usage"]["rows"] == lab.api("users")["usage"]["rows"]
