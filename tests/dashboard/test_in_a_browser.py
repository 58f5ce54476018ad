import pytest
from playwright.sync_api import expect

from tests.dashboard.busy_lab import MARKUP
from tests.dashboard.served import Served, browser_page

pytestmark = pytest.mark.full
expect.set_options(timeout=30_000)


def test_a_job_appears_live_as_text_and_the_slider_goes_back_before_it(fresh):
    served = Served(fresh)
    with browser_page() as page:
        page.goto(served.link)
        expect(page.locator("main")).to_contain_text("covey node")
        assert served.token not in page.url
        fresh.start_node("a", "--cpus", 1)
        page.get_by_role("link", name="jobs", exact=True).click()
        expect(page.locator("main")).to_contain_text("covey run -n 2")
        page.go_back()
        fresh.covey(*page.get_by_text("covey run -- ").inner_text().split()[1:])
        expect(page.locator(".latest li")).to_contain_text("succeeded")
        page.go_forward()
        fresh.covey("submit", "--name", MARKUP, "--", "sh", "-c", f"echo '{MARKUP}'; sleep 600")
        expect(page.locator("tbody")).to_contain_text("running")
        page.locator("#slider").fill("1")
        expect(page.locator("main")).to_contain_text("No jobs yet")
        page.get_by_role("link", name="Back to live").click()
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("#output pre")).to_have_text(MARKUP)
        assert page.locator("main img").count() == 0


def test_an_export_opens_with_no_cluster(lab):
    with browser_page() as page:
        page.goto(lab.link)
        expect(page.locator(".device")).to_have_count(48)
        page.goto(f"{lab.link}#/jobs/huge")
        expect(page.locator(".callout")).to_contain_text("Use --gpus 8 with -n 2")
        page.get_by_role("link", name="timeline", exact=True).click()
        page.locator("#axis").click(position={"x": 600, "y": 10})
        expect(page.locator("#status")).to_have_text("Viewing the past")
