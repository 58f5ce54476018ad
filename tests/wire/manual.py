"""The tables and messages that the docs show."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def table(heading, page="message-types.md"):
    """The rows under a heading: each first cell's plain text, and the other cells."""
    text = (ROOT / "docs" / page).read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    return {row[0].strip(" `"): row[1:] for row in rows[2:]}


def messages():
    text = (ROOT / "docs" / "messages.md").read_text()
    return [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]
