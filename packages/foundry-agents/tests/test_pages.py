"""What both pages show: Markdown, and the passages of a cited document."""

from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents.pages.citations import mark
from foundry_agents.pages.views import as_html

SAFE_TAGS = "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong ul"
TABLE_TAGS = "table tbody td th thead tr"
PIECES = [
    *"[]()<>!`*#\"' \n|:-",
    *("[x](", "![x](", "[x]: ", "<a ", "<img ", "onerror=", "```", "&#106;", "\n|-:|\n"),
    *("javascript:", "JAVASCRIPT:", "data:image/png;", "//a.test", "/api", "https://a.test"),
    *("[x](sandbox:a)", "[x](https://a.test)", "[x](javascript:a)"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_markdown_gives_only_harmless_html(markdown):
    for tag in BeautifulSoup(as_html(markdown), "html.parser").find_all():
        assert tag.name in f"{SAFE_TAGS} {TABLE_TAGS}".split()
        assert set(tag.attrs) <= {
            "align",
            "class",
            "dir",
            "href",
            "rel",
            "start",
            "target",
            "title",
        }
        assert tag.get("href", "https://").startswith("https://")


@given(st.lists(st.text("abé", min_size=1), min_size=1), st.data())
def test_marking_keeps_the_text_and_finds_a_passage_however_it_is_spaced(words, data):
    text = "".join(word + data.draw(st.sampled_from([" ", "\n", "\n\n  "])) for word in words)
    starts = data.draw(st.lists(st.integers(0, len(words) - 1), min_size=1, max_size=3))
    passages = [" ".join(words[start : start + 3]) for start in starts]
    parts = mark(text, passages)
    assert "".join(part.text for part in parts) == text
    marked = "".join("".join(part.text.split()) for part in parts if part.kind == "passage")
    assert all(passage.replace(" ", "") in marked for passage in passages)
