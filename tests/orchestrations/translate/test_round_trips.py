"""Whatever the model returns, all that is not prose comes back."""

import json
import random
import re
from importlib.metadata import distribution
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.orchestrations.translate.fakes import (
    msgfmt_errors,
    scrambled,
    translated,
    without_msgstrs,
)

SCRAPS = [
    *("Wort", "noch ein Wort", "1. ", "- ", "# ", "> ", "---", "```", "|", "\n", "\\", '"', "'"),
    *("*", "**", "_", "~~", "`", "[", "]", "](x)", "<b>", "</b>", "<", "{", "}", "{1}", "<1>"),
    *("</1>", "%", "%s", "%(x)d", ": ", "&amp;", "!", "$", "  ", "\t", "\x00", "\ud83d", "="),
]
INLINE = [
    *("one", "two words", "*three*", "**four five**", "~~six~~", "`a|b`", "[seven](a.md 'T')"),
    *("![eight](b.png)", "[nine][ref]", "<b>ten</b>", "<br>", "\\*", "&copy;", "7", "{{name}}"),
    *("<https://a.example>", "https://a.example/b_c", "\u2068x\u2069", "%s", "(", "end."),
]
line = st.lists(st.sampled_from(INLINE), min_size=1, max_size=5).map(" ".join)
BLOCKS = [
    *("{0}", "{0}\n{1}", "{0}  \n{1}", "## {0}", "{0}\n===", "- {0}\n  {1}\n- {1}", "3. {0}"),
    *("> {0}\n> {1}", "```py\n{0}\n```", "    {0}", "| {0} | x |\n|---|---|\n| y | {1} |"),
    *("<div>\n{0}\n</div>", "<!-- {0} -->", "[ref]: c.md", "***", "- > {0}\n\n      {1}"),
]
block = st.builds(str.format, st.sampled_from(BLOCKS), line, line)
line_end = st.sampled_from(["\n", "\r\n"])
markdown = st.builds(
    lambda edge, blocks, end: (edge + "\n\n".join([*blocks, "[ref]: c.md"])).replace("\n", end),
    st.sampled_from(["", "\n", "\ufeff"]),
    st.lists(block, min_size=1, max_size=6),
    line_end,
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | line | st.text(max_size=9),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
)
seeds = st.integers(0, 10**6)


def rubbish(seed):
    """Random scraps, or a sound reply with a scrap in it, which is harder to catch."""

    def reply(text):
        dice = random.Random(f"{seed} {text!a}")
        if dice.random() < 0.3:
            return "".join(dice.choices(SCRAPS, k=dice.randrange(6)))
        place = dice.choice([0, len(text), dice.randrange(len(text))])
        return (
            scrambled(text[:place])
            + dice.choice(["", dice.choice(SCRAPS)])
            + scrambled(text[place:])
        )

    return reply


def result_of(text, name, model):
    return anyio.run(translated, text, name, model)[0].text


def structure(text):
    """The document as another parser has it, without its words."""

    def outline(token):
        content = "" if token.type in ("inline", "image", "html_block") else token.content
        if token.type == "html_block":
            content = re.findall(r"<[^<>]*>", token.content)
        parts = [outline(each) for each in token.children or () if each.type not in unseen]
        return token.type, token.markup, token.info, token.attrs, content, parts

    unseen, environment = ("text", "softbreak"), {}
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(text.removeprefix("\ufeff"), environment)
    targets = {label: link["href"] for label, link in environment.get("references", {}).items()}
    return list(map(outline, tokens)), targets


def shape(value):
    if isinstance(value, dict):
        return [(key, shape(item)) for key, item in value.items()]
    if isinstance(value, str):
        return sorted(re.findall(r"\{\{name\}\}|%s|</?b>", value))
    return list(map(shape, value)) if isinstance(value, list) else value


@given(markdown, st.sampled_from(["a.md", "a.txt"]))
def test_a_model_that_changes_nothing_gives_the_file_back(text, name):
    assert result_of(text, name, lambda same: same) == text


@given(markdown, seeds)
def test_markdown_keeps_its_structure_and_line_ends(text, seed):
    result = result_of(text, "a.md", rubbish(seed))
    assert structure(result) == structure(text)
    assert set(re.findall("\r?\n", result)) == set(re.findall("\r?\n", text))


@given(json_values, st.sampled_from([None, 2]), st.booleans(), seeds)
def test_json_keeps_all_but_its_strings(value, indent, escapes, seed):
    text = json.dumps(value, indent=indent, ensure_ascii=escapes)
    result = result_of(text, "a.json", rubbish(seed))
    assert shape(json.loads(result)) == shape(value)
    strings = r'"(?:[^"\\]|\\.)*"'
    assert re.sub(strings, "", result) == re.sub(strings, "", text)


@given(st.lists(line, min_size=1, max_size=4, unique=True), line_end, seeds)
def test_a_catalog_keeps_all_but_its_msgstrs(messages, end, seed):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    entries = [
        f'\n#, c-format\nmsgid {json.dumps(f" {each}{chr(10)}", ensure_ascii=False)}\nmsgstr ""\n'
        for each in messages
    ]
    text = "".join([header, *entries]).replace("\n", end)
    result = result_of(text, "a.po", rubbish(seed))
    assert without_msgstrs(result) == without_msgstrs(text)
    assert not msgfmt_errors(result, "--use-fuzzy")


@pytest.mark.parametrize("app", ["admin", "humanize"])
def test_djangos_catalogs(app):
    path = f"django/contrib/{app}/locale/en/LC_MESSAGES/django.po"
    text = Path(distribution("django").locate_file(path)).read_bytes().decode()
    result = result_of(text, path, rubbish(1))
    assert without_msgstrs(result) == without_msgstrs(text)
    assert result != text
    assert not msgfmt_errors(result, "--use-fuzzy")


@pytest.mark.parametrize("package", ["openai", "rich", "markdown-it-py"])
def test_the_readmes_of_installed_packages(package):
    text = distribution(package).metadata.get_payload()
    result = result_of(text, "README.md", rubbish(1))
    assert structure(result) == structure(text)
    assert result != text
