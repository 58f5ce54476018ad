"""A dashboard offers, and can do, only what its own login may."""

import signal
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.dashboard.acting import act, button, confirm, post, secret_file
from tests.dashboard.served import Served, browser_page

expect.set_options(timeout=30_000)


def test_owners_act_on_their_own_jobs_admins_on_all_and_observers_on_none(shared, alice, bob):
    with ExitStack() as stack, browser_page() as page:

        def waiting(person):
            job = person.covey("submit", "--gpus", 1, "--", "true").stdout.strip()
            stack.callback(shared.covey, "cancel", job, check=False)
            return job

        def serve(person, **env):
            served = Served(person, env=env)
            stack.callback(served.process.send_signal, signal.SIGTERM)
            return served, secret_file(served).read_text().strip()

        def refusal(served, secret, kind, **data):
            headers = {**served.bearer, "Covey-Secret": secret}
            status, body = post(served, headers, {"type": kind, "data": data})
            assert status == 409
            return body

        hers, his = waiting(alice), waiting(bob)
        own, secret = serve(alice)
        assert bob.run("cat", own.api("actions")["secret_file"]).returncode
        page.goto(f"{own.link}#/queue")
        expect(page.locator(".waiters .user")).to_contain_text([alice.name, bob.name])
        expect(button(page, f"Cancel job {hers}")).to_be_visible()
        assert page.locator("main button.action").count() == 2
        assert f"belongs to {bob.name}" in refusal(own, secret, "job.cancel", job=his)
        assert "Ask an admin" in refusal(own, secret, "node.drain", node="main")
        act(page, f"Hold job {hers}", secret)
        button(page, f"Release job {hers}").click()
        shared.covey("hold", hers)
        confirm(page, "Release")
        expect(page.get_by_role("alert")).to_contain_text(f"an admin holds job {hers}")
        confirm(page, "Back")
        expect(page.locator("main button.action")).to_have_text(["Cancel"])
        page.get_by_role("link", name="cluster", exact=True).click()
        expect(page.locator(".node")).to_be_visible()
        assert page.locator("main button.action").count() == 0

        admins, secret = serve(shared)
        page.goto(f"{admins.link}#/queue")
        act(page, f"Release job {hers}", secret)
        act(page, f"Cancel job {his}")
        expect(button(page, f"Hold job {hers}")).to_be_visible()
        assert shared.covey("wait", his, check=False).returncode
        assert shared.json("show", his)["state"] == "cancelled"
        page.get_by_role("link", name="cluster", exact=True).click()
        expect(button(page, "Drain node main")).to_be_visible()

        token = alice.covey("token", "--role", "observe", "--name", "wall").stdout.strip()
        stack.callback(alice.covey, "token", "--revoke", "wall")
        wall, secret = serve(alice, COVEY_TOKEN=token)
        assert wall.api("actions")["commands"] == []
        assert "may not send job.cancel" in refusal(wall, secret, "job.cancel", job=hers)
        assert wall.api("users")["gpus"]["measured"] == 0
        assert wall.metrics()[f"covey_user_queue_length {alice.name}"] == 1
