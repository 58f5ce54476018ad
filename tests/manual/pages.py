"""Finds the manual's pages, and the blocks, code spans, links and anchors in them."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
# Their blocks need more than the others' cluster, and have tests of their own.
LAB, RECIPES = ROOT / "docs/lab.md", ROOT / "docs/recipes.md"

_EXEMPTION = re.compile(r"<!--\s*not run:\s*(\S.*?)\s*-->", re.DOTALL)


@dataclass(frozen=True)
class Block:
    """A fenced block. `exemption` is the reason in a `<!-- not run: ... -->` just above it."""

    page: Path
    line: int
    language: str
    text: str
    exemption: str | None
    section: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(*languages, pages=PAGES):
    """The blocks in these languages, or in any."""
    found = []
    for page in pages:
        section = ""
        for above, token in pairwise(_tokens(page)):
            if above.type == "heading_open":
                section = token.content
            if token.type == "fence" and (not languages or token.info in languages):
                marker = above.type == "html_block" and _EXEMPTION.search(above.content)
                reason = marker[1] if marker else None
                line = token.map[0] + 1
                found.append(Block(page, line, token.info, token.content, reason, section))
    return found


def spans(page):
    return [child.content for child in _inline(page) if child.type == "code_inline"]


def cells(page):
    """Each table cell below a heading, as that heading's text and the cell's inline tokens."""
    headings, column = [], 0
    for opener, token in pairwise(_tokens(page)):
        match opener.type:
            case "table_open":
                headings = []
            case "tr_open":
                column = 0
            case "th_open":
                headings.append(token.content)
            case "td_open":
                yield headings[column], token.children
                column += 1


def links(page):
    found = [child.attrs.get("href") or child.attrs.get("src") for child in _inline(page)]
    for token in (*_tokens(page), *_inline(page)):
        if token.type.startswith("html"):
            found += re.findall(r'(?:href|src|srcset)="([^"]+)"', token.content)
    return [target for target in found if target]


def anchors(page):
    """The anchors that GitHub gives the headings."""
    return {
        re.sub(r"[^\w -]", "", "".join(child.content for child in token.children))
        .lower()
        .replace(" ", "-")
        for opener, token in pairwise(_tokens(page))
        if opener.type == "heading_open"
    }
