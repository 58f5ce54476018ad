"""Starts `covey dashboard` and a browser, as a user does."""

import json
import shutil
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from prometheus_client.parser import text_string_to_metric_families

BROWSER_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Served:
    def __init__(self, cluster, *args, env=None, port=0):
        self.process = cluster.popen("dashboard", *args, "--port", port, env=env)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.port, self.token = urlsplit(self.link).port, self.link.partition("token=")[2]
        self.bearer = {"Authorization": f"Bearer {self.token}"}

    def request(self, path, headers, method="GET"):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()
        finally:
            connection.close()

    def api(self, path, status=200, **parameters):
        found, _, body = self.request(f"/api/{path}?{urlencode(parameters)}", self.bearer)
        assert found == status, body
        return json.loads(body)

    def metrics(self):
        families = text_string_to_metric_families(self.request("/metrics", self.bearer)[2])
        samples = (sample for family in families for sample in family.samples)
        return {" ".join([one.name, *one.labels.values()]): one.value for one in samples}


@contextmanager
def browser_page(**options):
    """A page on which any script error, refused content or dialog fails the test."""
    from playwright.sync_api import sync_playwright

    program, troubles = shutil.which("chromium"), []
    assert program, "these tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_OPTIONS)
        page = browser.new_page(**options)
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("dialog", lambda dialog: troubles.append(dialog.message))
        page.on("console", lambda line: "Policy" in line.text and troubles.append(line.text))
        try:
            yield page
        finally:
            browser.close()
            assert not troubles
