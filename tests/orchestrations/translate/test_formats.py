"""What each format gives the model, and what it keeps from it."""

import json

import pytest
import yaml

from agentflow import ExecutorError
from tests.orchestrations.translate.fakes import (
    msgfmt_errors,
    scrambled,
    sources,
    translated,
    translating,
)

HEADER = r"""msgid ""
msgstr ""
"Language: pl\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;\n"

"""


@pytest.mark.parametrize(
    ("source", "result"),
    [
        (
            '<a href="guide.html">the guide</a> and [prices][p]\n\n[p]: shop.html?ref.id=7\n',
            '<a href="guide.html">THE GUIDE</a> AND [PRICES][p]\n\n[p]: shop.html?ref.id=7\n',
        ),
        (
            "1. Run:\n\n   ```sh\n   pump --start\n   ```\n7. Type `stop` now\n",
            "1. RUN:\n\n   ```sh\n   pump --start\n   ```\n7. TYPE `stop` NOW\n",
        ),
        ("| a \\| b | c |\n|---|:-:|\n| c | `x` |\n", "| A \\| B | C |\n|---|:-:|\n| C | `x` |\n"),
        (
            "See [prices] and [x].\n\n[prices]: p\n",
            "SEE [PRICES][prices] AND [X].\n\n[prices]: p\n",
        ),
        ("> one two\r\n> three  \r\n> four\r\n", "> ONE TWO\r\n> THREE  \r\n> FOUR\r\n"),
        ("- a `b\n  c` d\\\n  e\n", "- A `b\n  c` D\\\n  E\n"),
        ("\ufeff\r\n\r\n  a \u2068b\u2069\r\n\r\n", "\ufeff\r\n\r\n  A \u2068B\u2069\r\n\r\n"),
        ("    code\n\nTitle\n===\n", "    code\n\nTITLE\n===\n"),
        ("[![ci](a.svg)](b)\n[![cov](c.svg)](d)\n", "[![CI](a.svg)](b)\n[![COV](c.svg)](d)\n"),
        ("- [x] done[^note]\n\n[^note]: note\n", "- [x] DONE[^note]\n\n[^note]: NOTE\n"),
        ("> [!note]\n> mind $x_i$ &amp; go\n", "> [!note]\n> MIND $x_i$ &amp; GO\n"),
        ('!!! tip "look"\n    inside\n', '!!! tip "LOOK"\n    INSIDE\n'),
        (
            "<div>\n<code>\nls it\nexit\n</code>\nsee\n</div>",
            "<div>\n<code>\nls it\nexit\n</code>\nSEE\n</div>",
        ),
        (
            "{% highlight sh %}\nls\n\nexit\n{% endhighlight %}\nsee",
            "{% highlight sh %}\nls\n\nexit\n{% endhighlight %}\nSEE",
        ),
        ("---\n\ntitle: care\nslug: care\n---\n", "---\n\ntitle: CARE\nslug: care\n---\n"),
        (
            "use **/etc/hosts**, --force, a_b or max_size",
            "USE **/etc/hosts**, --force, A_B OR max_size",
        ),
        (
            "ask @someone for config.yaml or [[a page]]",
            "ASK @someone FOR config.yaml OR [[a page]]",
        ),
        ("[TOC]\n\nterm\n: meaning\n", "[TOC]\n\nTERM\n: MEANING\n"),
        (
            '=== "tab"\n\n    text\n\n::: a.b\n    c: d\n',
            '=== "TAB"\n\n    TEXT\n\n::: a.b\n    c: d\n',
        ),
        ("::: tip\ninside\n:::\n", "::: tip\nINSIDE\n:::\n"),
        ("## set-up {#set-up}\n", "## SET-UP {#set-up}\n"),
        (
            "go to https://a.example/x_y_z. or a@b.example\n",
            "GO TO https://a.example/x_y_z. OR a@b.example\n",
        ),
        (
            '<div align="center">\n  <b>hi</b> you\n  <!-- no -->\n  <pre>no</pre>\n</div>\n',
            '<div align="center">\n  <b>HI</b> YOU\n  <!-- no -->\n  <pre>no</pre>\n</div>\n',
        ),
    ],
)
async def test_markdown_changes_only_in_its_prose(source, result):
    translation, _ = await translated(source, "a.md", str.upper)
    assert translation.text == result


async def test_the_model_sees_no_address_and_is_told_the_heading():
    model = translating(scrambled)
    await translated("## Pumps\n\n**[Guide](a.md)**\n\nSee [it](b.md) or `c`.\n", "a.md", model)
    assert set(sources(model)) == {"Guide", "Pumps", "See <1>it</1> or {2}."}
    told = [request.messages[0].text for request in model.requests]
    assert sum("Its heading is: Pumps" in text for text in told) >= 2
    assert not any(".md" in text for text in told)


@pytest.mark.parametrize("damage", ["Groß | klein", "Groß\nklein"])
async def test_a_table_keeps_its_shape_and_a_link_to_a_heading_is_named(damage):
    source = "[Sizes](#sizes)\n\n## Sizes\n\n| Big |\n|---|\n"
    result, warnings = await translated(source, "a.md", {"Sizes": "Größen", "Big": damage})
    assert result.text == source.replace("Sizes", "Größen")
    assert "#sizes no longer finds its heading" in warnings[-1]
    assert "#größen" in warnings[-1]


async def test_a_paragraph_never_becomes_a_list():
    result, _ = await translated("May 1 is free.\n", "a.md", lambda _: "1. Mai ist frei.")
    assert result.text == "1\\. Mai ist frei.\n"


@pytest.mark.parametrize("title", ["Care of pumps", "'Care of pumps'", ">-\n  Care of\n  pumps"])
async def test_front_matter_stays_yaml(title):
    source = f"---\ntitle: {title}\nslug: care\ndraft: false\n---\n"
    result, _ = await translated(source, "a.md", {"Care of pumps": "Pumpen: so geht's"})
    assert yaml.safe_load(result.text.strip("-\n"))["title"] == "Pumpen: so geht's"
    assert result.text.endswith("\nslug: care\ndraft: false\n---\n")


async def test_no_prompt_grows_with_the_document_and_equal_segments_are_translated_once():
    words = [f"{a}{b}" for a in "abcdefghij" for b in "klmnopqrstuvwxyzäöüß"]
    model = translating(lambda text: text.replace("Word", "Wort"))
    long = " ".join(f"Word{word}." for word in words * 3)
    source = "\n\n".join([*(f"Word{word}" for word in words * 2), long])
    result, _ = await translated(source, "a.txt", model, max_rounds=1)
    assert result.text == source.replace("Word", "Wort")
    assert sources(model).count("Wordak") == 1
    assert max(map(len, sources(model))) <= 800


async def test_plain_text_joins_only_the_lines_that_were_wrapped():
    model = translating(str.upper)
    source = "Dear Sir,\r\nThis line was wrapped by\r\n  an editor.\r\n- one\ttwo\r\n"
    result, _ = await translated(source, "a.txt", model)
    assert result.text == source.upper()
    assert set(sources(model)) == {"Dear Sir,", "This line was wrapped by an editor.", "one", "two"}


async def test_an_unknown_suffix_warns_unless_the_format_is_given():
    _, [warning] = await translated("Hi", "a.rst", str.upper)
    assert "taken for plain text" in warning
    assert (await translated("`a` b", "a.rst", str.upper, format="markdown"))[0].text == "`a` B"


async def test_each_plural_form_is_asked_for_by_its_counts():
    entry = '#, c-format\nmsgid "%d seat"\nmsgid_plural "%d seats"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    model = translating({"{1} seat": "{1} miejsce", "{1} seats": "{1} miejsca"})
    result, _ = await translated(HEADER + entry, "pl.po", model, "Polish")
    assert result.text.endswith(
        '[0] "%d miejsce"\nmsgstr[1] "%d miejsca"\nmsgstr[2] "%d miejsca"\n'
    )
    assert any("count 2, 3, 4" in request.messages[0].text for request in model.requests)
    assert not msgfmt_errors(result.text)


async def test_only_an_empty_msgstr_changes_and_the_model_is_told_its_context():
    source = HEADER + (
        'msgctxt "noun"\nmsgid "Book"\nmsgstr "Książka"\n\n'
        '#. On a button\nmsgctxt "verb"\nmsgid "Book"\nmsgstr ""\n\n'
        '#, python-format\nmsgid " Sent to %(town)s\\n"\nmsgstr ""\n\n'
        '#~ msgid "Old"\n#~ msgstr ""\n#comment'
    )
    model = translating({"Book": "Rezerwuj", "Sent to {1}": "Wysłano do {1}"})
    result, warnings = await translated(source, "pl.po", model, "pl")
    expected = source.replace('"Book"\nmsgstr ""', '"Book"\nmsgstr "Rezerwuj"').replace(
        '\\n"\nmsgstr ""', '\\n"\nmsgstr " Wysłano do %(town)s\\n"'
    )
    assert (result.text, warnings) == (expected, [])
    [told] = [r.messages[0].text for r in model.requests if "Book" in r.messages[1].text]
    assert "verb" in told
    assert "On a button" in told


@pytest.mark.parametrize(
    ("comments", "flagged"),
    [
        ("", "#, fuzzy\n"),
        ("#: a.py\n#, c-format\n", "#: a.py\n#, fuzzy, c-format\n"),
        ('# note\n#| msgid "old"\n', '# note\n#, fuzzy\n#| msgid "old"\n'),
    ],
)
@pytest.mark.parametrize("header", ["", HEADER])
async def test_an_entry_that_never_passes_is_fuzzy(header, comments, flagged):
    result, _ = await translated(
        f'{header}{comments}msgid "Hi %s"\nmsgstr ""\n', "a.po", lambda _: "Cześć", "pl"
    )
    assert result.text == f'{header}{flagged}msgid "Hi %s"\nmsgstr "Hi %s"\n'


async def test_a_templates_open_fields_are_filled():
    source = (
        '#, fuzzy\r\nmsgid ""\r\nmsgstr ""\r\n"Language: \\n"\r\n'
        '"Content-Type: text/plain; charset=CHARSET\\n"\r\n'
        '"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"\r\n\r\n#, c-format\r\n'
        'msgid "One seat"\r\nmsgid_plural "%d seats"\r\nmsgstr[0] ""\r\nmsgstr[1] ""\r\n'
    )
    result, _ = await translated(source, "a.pot", {"{1} seats": "{1} мест"}, "Russian")
    assert result.text.count('"%d мест"\r\n') == 3
    assert '"Language: ru\\n"' in result.text
    assert not msgfmt_errors(result.text)


async def test_rare_characters_and_escapes_in_a_catalog_come_back():
    source = 'msgid "\\033[1mab\u2028cd \\"ef\\" \\\\"\nmsgstr ""'
    result, _ = await translated(source, "a.po", lambda text: text.replace("cd", "xy"))
    assert result.text.endswith('msgstr "\033[1mab\u2028xy \\"ef\\" \\\\"')


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("Hello {{guest}}, see <1>$t(menu)</1>", "HELLO {{guest}}, SEE <1>$t(menu)</1>"),
        (
            "{n, plural, =0 {No keys} one {# key} other {# keys}}",
            "{n, plural, =0 {NO KEYS} one {# KEY} other {# KEYS}}",
        ),
        (
            "Got {g, select, a {{n, plural, offset:1 other {# of {x}}}} other {it}} at {t, time}",
            "GOT {g, select, a {{n, plural, offset:1 other {# OF {x}}}} other {IT}} AT {t, time}",
        ),
        ("no car | {0} cars, %{who}, :name, %1$s", "NO CAR | {0} CARS, %{who}, :name, %1$s"),
        (
            "hi $user, %<n>s, {t:>{w}}, {0,choice,0#no|1#{0}}",
            "HI $user, %<n>s, {t:>{w}}, {0,choice,0#no|1#{0}}",
        ),
        ("https://a.example/x", "https://a.example/x"),
    ],
)
async def test_a_messages_syntax_is_kept(source, result):
    translation, _ = await translated(json.dumps({"key": source}), "en.json", str.upper)
    assert json.loads(translation.text) == {"key": result}


async def test_an_apostrophe_never_quotes_a_placeholder():
    result, _ = await translated('["File of {name}"]', "a.json", lambda _: "Fichier d'{1}", "fr")
    assert result.text == '["Fichier d\u2019{name}"]'


async def test_escaped_bytes_reach_the_model_as_their_character():
    await translated('msgid "Caf\\303\\251"\nmsgstr ""', "a.po", model := translating(scrambled))
    assert sources(model)[0] == "Café"


async def test_json_changes_only_in_its_string_values():
    source = '{"steps": ["Wash",\t"Dry"], "10": "Ten",\n "on": true, "note": null, "n":1.50}'
    model = translating({"Wash": "Waschen", "Dry": 'Tro"cknen', "Ten": "Zehn"})
    result, _ = await translated(source, "en.json", model)
    assert result.text == (
        '{"steps": ["Waschen",\t"Tro\\"cknen"], "10": "Zehn",\n "on": true, "note": null, "n":1.50}'
    )
    assert sum("key is steps" in request.messages[0].text for request in model.requests) == 2


async def test_plural_cases_that_the_language_needs_and_the_source_lacks_are_named():
    _, [warning] = await translated('["{n, plural, other {# keys}}"]', "a.json", str.upper, "pl")
    assert "few, many" in warning


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("a.json", '{\n"a": "b",\n}', "line 3: this is not JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '\n["{n, plural, one {a}"]', "line 2: .* never closed"),
        ("a.po", 'msgid "a"\nmsgstr "b\n', "line 2: .* quoted text"),
        ("a.po", 'msgid "a"\n\nmsgid "b"\nmsgstr ""', "line 3: an entry needs"),
        ("a.po", 'msgid "a"\nmsgstr ""\n' * 2, "line 3: this msgid is already on line 1"),
        ("a.po", '\nmsgid "a"\n', "line 2: an entry needs"),
        ("a.po", 'msgid "a"\nmsgid_plural "b"\nmsgstr ""', "line 1: msgid_plural goes with"),
        (
            "a.po",
            HEADER.replace("? 0", "? 7") + 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""',
            "line 5: its plurals need",
        ),
        ("a.md", "---\nslug: a\ntitle: [\n---\n", "line 4: its front matter is not YAML"),
        ("a.md", "a\n\0", "line 2: there is a NUL"),
        pytest.param("a.txt", "a" * 10_000_001, "over the limit", id="long"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_broken_file_is_refused_before_any_call(name, text, error):
    model = translating({})
    with pytest.raises(ExecutorError, match=f"'{name}'.*{error}"):
        await translated(text, name, model)
    assert not model.requests
