import re
import runpy
from collections import Counter

import pytest

import workbench as wb
from tests.material import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API_PAGE = ROOT / "docs" / "api.md"


def prose(page):
    """A page without its fenced blocks."""
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def headings(page):
    return re.findall(r"(?m)^#+ +(.+)$", prose(page))


def anchors(page):
    """As GitHub makes them: the second of two equal headings ends in -1."""
    counts = Counter(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings(page))
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_api_page_is_what_the_source_gives():
    script = runpy.run_path(str(ROOT / "benchmarks" / "make_api_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


def test_every_public_name_has_a_section_of_the_api_page():
    names = [*wb.__all__, *(f"plots.{name}" for name in wb.plots.__all__)]
    assert set(names) <= {heading.removeprefix("wb.") for heading in headings(API_PAGE)}


def test_no_two_sections_of_the_api_page_share_a_name():
    assert [name for name, count in Counter(headings(API_PAGE)).items() if count > 1] == []


def test_the_api_page_names_no_internal_module():
    assert re.findall(r"workbench[./]\w+", API_PAGE.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in relative_links(page) if not resolves(link, page)] == []


def test_a_missing_page_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# One `a.b`\n[a](#one-ab) [b](#two) [`c`](gone.md) `[d](code)`\n```sh\n# two\n```\n"
    )
    broken = [link for link in relative_links(page) if not resolves(link, page)]
    assert broken == ["#two", "gone.md"]


def test_the_readme_links_every_page():
    linked = {link.partition("#")[0] for link in relative_links(PAGES[0])}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= linked
