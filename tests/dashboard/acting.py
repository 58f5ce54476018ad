"""Acts on a served dashboard, as its user does and as a program would."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from playwright.sync_api import expect


def secret_file(served):
    """The file that the command names. Call it once."""
    found = (re.search(r"the secret in (\S+)", line) for line in served.process.stderr)
    return Path(next(filter(None, found))[1])


def post(served, headers, body, path="/api/actions"):
    with closing(HTTPConnection("127.0.0.1", served.port, timeout=60)) as connection:
        connection.request(
            "POST", path, body if isinstance(body, bytes) else json.dumps(body), headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def button(page, name):
    return page.locator("main").get_by_role("button", name=name, exact=True)


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def act(page, name, secret=None):
    button(page, name).click()
    if secret:
        page.get_by_label("Secret").fill(secret)
    confirm(page, name)
    expect(page.get_by_role("dialog")).to_have_count(0)
