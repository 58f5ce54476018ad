"""The users' page, the queue's page and actions, with one user."""

import re
import sys
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import covey
from tests.dashboard import shared_lab
from tests.dashboard.acting import act, button, confirm, secret_file
from tests.dashboard.busy_lab import MARKUP
from tests.dashboard.served import Served, browser_page
from tests.end_to_end.test_sharing import IDLE_CARD
from tests.harness import COVEY, Cluster, wait_for

pytestmark = pytest.mark.full
expect.set_options(timeout=30_000)


def cells(page, table):
    rows = page.locator(f"#{table} tbody tr")
    expect(rows.first).to_be_visible()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(td => td.textContent))")


def waiter(page, job):
    return page.locator(".waiters li").filter(has=page.locator(f".who b:text-is('{job}')"))


def test_an_export_has_quotas_usage_and_the_queue_but_no_buttons_or_idle_gpus(tmp_path):
    file = shared_lab.write(shared_lab.crowded(), tmp_path / "log.jsonl")
    with Cluster(tmp_path / "home") as nowhere, browser_page() as page:
        page.goto(Served(nowhere, file).link)
        page.get_by_role("link", name="users", exact=True).click()
        assert cells(page, "quotas") == [
            ["default", "6 each", "", "", "", "", "", "", ""],
            ["group vision", "7 of 12", "", "", "0.125", "", "", "", "ada, ben"],
            ["user cy", "", "", "1 of 1", "", "2", "1 h 30 min 15 s", "", ""],
        ]
        assert cells(page, "users")[0] == ["ada", "5 of 6", "1", "1", "2", "vision"]
        assert cells(page, "usage")[0] == ["ada", "1.71", "0.34", "1", "40%", "98%"]
        page.get_by_role("link", name="label:team").click()
        expect(page.locator("#usage td:first-child")).to_have_text(["red", "No team"])
        expect(page.locator("#idle")).to_contain_text(
            "no measurements, so which are idle is unknown"
        )

        page.get_by_role("link", name="queue", exact=True).click()
        expect(waiter(page, "urgent").locator(".place")).to_have_text("1")
        expect(waiter(page, "urgent")).to_contain_text("Expected in 3 h 39 min")
        expect(waiter(page, "sweep")).to_contain_text("8 tasks yet to start")
        for job, cause in (("huge", "fits no node"), ("greedy", "quota"), ("parked", "held")):
            expect(waiter(page, job).locator(".badge")).to_have_text(cause)
            expect(waiter(page, job).locator(".start b")).to_have_text("No start is foreseen")
        expect(waiter(page, "parked")).to_contain_text(MARKUP)
        assert page.locator("main button, main img").count() == 0


def test_live_pages_equal_the_commands_and_actions_are_confirmed(fresh):
    fresh.program = [sys.executable, "-c", IDLE_CARD]
    fresh.start_node("box", "--cpus", 2)
    fresh.program = COVEY
    served = Served(fresh)
    secret = secret_file(served).read_text()
    with covey.connect(fresh.url) as client, browser_page() as page:
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        client.set_quota(default=True, gpus=1.5)
        holder = client.submit("sleep 600", gpus=1, time_limit="3h")
        wait_for(lambda: holder.view().state == "running")
        first, second, urgent = (client.submit("true", gpus=1, priority=p) for p in (0, 0, 1))
        user = holder.view().user

        page.goto(f"{served.link}#/users")
        expect(page.locator("#idle")).to_have_text("1 GPU is held: 1 idle, 0 at work.")
        expect(page.locator("tr", has_text="box gpu")).to_contain_text(user)
        expect(page.locator("#usage td").nth(4)).to_have_text("0%")
        shown, moment = served.api("users"), datetime.now(UTC).isoformat()
        assert shown["quotas"]["items"] == fresh.json("quota", "list")
        (then,) = served.api("users", at=moment)["usage"]["rows"]["items"]
        (told,) = fresh.json("usage", "--until", moment)
        assert then["gpu_hours"] == pytest.approx(told["gpu_hours"], abs=1e-8)

        page.get_by_role("link", name="queue", exact=True).click()
        order = expect(page.locator(".waiters .job b"))
        order.to_have_text([urgent.id, first.id, second.id])
        for job in (urgent, first, second):
            why, row = job.why(), waiter(page, job.id)
            expect(row.locator(".place")).to_have_text(str(why.place))
            expect(row.locator(".cause")).to_have_text(why.reason.message, ignore_case=True)
            start = "No start is foreseen" if why.starts_in is None else re.compile("in (2 h|3 h)")
            expect(row.locator(".start b")).to_have_text(start)
        assert urgent.why().starts_in and second.why().starts_in is None

        button(page, f"Cancel job {first.id}").click()
        confirm(page, "Back")
        button(page, f"Hold job {first.id}").click()
        page.get_by_label("Secret").fill(f"{served.token}é")
        confirm(page, "Hold")
        expect(page.get_by_role("alert")).to_contain_text("not this dashboard's secret")
        assert first.view().phase == "queued"
        page.get_by_label("Secret").fill(secret)
        confirm(page, "Hold")
        wait_for(lambda: first.view().phase == "held")
        order.to_have_text([urgent.id, second.id, first.id])
        act(page, f"Release job {first.id}")
        wait_for(lambda: first.view().phase == "queued")
        order.to_have_text([urgent.id, first.id, second.id])

        # The row that takes the place of the focused one does not inherit the focus.
        button(page, f"Cancel job {first.id}").focus()
        first.hold()
        order.to_have_text([urgent.id, second.id, first.id])
        expect(button(page, f"Cancel job {second.id}")).not_to_be_focused()
        first.release()
        order.to_have_text([urgent.id, first.id, second.id])

        button(page, f"Cancel job {second.id}").click()
        second.cancel()
        second.wait()
        confirm(page, "Cancel")
        refusal = f"The cluster refused: job {second.id} has already ended as cancelled."
        expect(page.get_by_role("alert")).to_have_text(refusal)
        confirm(page, "Back")

        page.get_by_role("link", name="cluster", exact=True).click()
        button(page, "Drain node box").click()
        page.get_by_label("Reason").fill("a fan")
        confirm(page, "Drain")
        wait_for(lambda: client.nodes()[0].reason == "a fan")
        act(page, "Resume node box")
        wait_for(lambda: client.nodes()[0].state == "ready")

        for view, shows in (
            ("cluster", ".node"),
            ("queue", ".waiters"),
            (f"jobs/{holder.id}", "h1"),
        ):
            page.evaluate("hash => location.hash = hash", f"#/{view}?at={shown['offset']}")
            expect(page.locator(f"main {shows}").first).to_be_visible()
            expect(page.locator("main button.action")).to_have_count(0)
        page.get_by_role("link", name="Back to live").click()
        act(page, f"Cancel job {holder.id}")
        assert holder.wait().state == "cancelled"
        expect(page.locator("main button.action")).to_have_count(0)
        lasting = page.context.storage_state()
        assert secret.strip() not in f"{addresses}{page.url}{lasting}"
