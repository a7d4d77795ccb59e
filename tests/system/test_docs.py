"""The manual's links lead somewhere, and the README leads to all of it."""

import re
from collections import Counter

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def without_blocks(text):
    return re.sub(r"^ *```.*?^ *```$", "", text, flags=re.M | re.S)


def relative_links(text):
    prose = re.sub(r"`[^`\n]*`", "", without_blocks(text))
    links = re.findall(r'(?:\]\(|<img src=")([^)"]+)', prose)
    return [link for link in links if "://" not in link]


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    headings = re.findall(r"^#+ (.+)", without_blocks(page.read_text()), re.M)
    counts = Counter(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)
    repeats = {f"{name}-{number}" for name, count in counts.items() for number in range(1, count)}
    return counts.keys() | repeats


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    return [link for link in relative_links(page.read_text()) if not resolves(page, link)]


@pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found_but_not_in_code(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `a` flag\n"
        "[good](#the-a-flag), [`also`](page.md), [bad](#comment), [two\nlines](gone.md)\n"
        '<img src="gone.png"> `results[0](x)`\n'
        "```sh\n# comment\n[](const Status& status)\n```\n"
    )
    assert broken_links(page) == ["#comment", "gone.md", "gone.png"]


def test_the_readmes_table_lists_every_page():
    table = README.read_text().partition("\n## Manual\n")[2]
    assert {ROOT / link for link in relative_links(table)} == set(MANUAL)
