import pytest

from agentflow import Document, ExecutorError, InvalidInputError, LimitExceededError, Limits
from orchestrations.recipes.translate import translate
from tests.kit import Scripted
from tests.orchestrations.translate.fakes import (
    msgfmt_errors,
    scoring,
    scrambled,
    sources,
    translated,
    translating,
)

WORDS = [f"Word{letter}" for letter in "abcdefghij"]
TEXT = "# Title\n\n" + "\n\n".join(WORDS)


@pytest.fixture
def memory(tmp_path):
    return tmp_path / "de.po"


async def test_after_an_edit_only_that_paragraph_is_paid_for(memory):
    await translated(TEXT, "a.md", scrambled, memory=memory)
    model, edited = translating(scrambled), TEXT.replace("Title", "Heading")
    result, _ = await translated(edited, "a.md", model, memory=str(memory))
    assert (result.text, result.passed, sources(model)) == (scrambled(edited), True, ["Heading"])
    assert not msgfmt_errors(memory.read_text())


@pytest.mark.parametrize("by", ["store", "memory"])
async def test_a_run_that_was_stopped_pays_only_for_the_rest(by, store, memory):
    model, judge, document = translating(scrambled), scoring(10), Document(TEXT, "a.md")
    options = {"memory": memory} if by == "memory" else {}
    workflow = translate(model, "de", evaluator=judge, concurrency=1, **options)
    with pytest.raises(LimitExceededError):
        await workflow.run(document, store=store, run_id="r", limits=Limits(max_model_calls=10))
    rest = workflow.run(document) if options else workflow.resume("r", store=store, limits=Limits())
    assert (await rest).text == scrambled(TEXT)
    assert len(model.requests) == len(judge.requests) == len(WORDS) + 1


async def test_a_persons_correction_stands_unless_it_would_damage_the_file(memory):
    await translated("One\n\nTwo `x`\n\nThree", "a.md", scrambled, memory=memory)
    edited = memory.read_text().replace('"Bar"', '"Eins"').replace('"Gjb `x`"', '"Zwei"')
    memory.write_text(edited.replace('msgid "Three"', '# Why?\n#, fuzzy\nmsgid "Three"'))
    model = translating(scrambled)
    result, [warning] = await translated("One\n\nTwo `x`\n\nThree", "a.md", model, memory=memory)
    assert (result.text, sources(model)) == ("Eins\n\nGjb `x`\n\nGuerr", ["Three", "Two {1}"])
    assert "was not used. It lacks or alters `x`" in warning
    assert "# Was: Zwei\n" in memory.read_text()
    assert '# Why?\nmsgid "Three"\nmsgstr "Guerr"' in memory.read_text()
    assert (await translated("Two `x`", "a.md", {}, memory=memory))[0].passed
    assert not msgfmt_errors(memory.read_text())


async def test_a_plural_entry_in_the_memory_is_passed_over(memory):
    memory.write_text('msgid "One"\nmsgid_plural "Ones"\nmsgstr[0] "a"\nmsgstr[1] "b"\n')
    assert (await translated("One", "", scrambled, memory=memory))[0].text == "Bar"


@pytest.mark.parametrize(
    ("first", "second"),
    [("zh-Hans", "zh-TW"), ("pt-BR", "Portuguese (Portugal)"), ("sr@latin", "sr-Cyrl")],
)
async def test_a_memory_of_another_variant_of_the_language_is_refused(memory, first, second):
    await translated("One", "", scrambled, first, memory=memory)
    with pytest.raises(ExecutorError, match="its own file"):
        await translated("One", "", scrambled, second, memory=memory)


async def test_a_catalog_is_not_its_own_memory(memory):
    with pytest.raises(ExecutorError, match="its own memory"):
        await translated('msgid "a"\nmsgstr ""', str(memory), {}, memory=memory)


async def test_a_first_term_that_looks_like_two_codes_is_no_header(tmp_path):
    (path := tmp_path / "terms.csv").write_text("No,Ne\n")
    await translated("No", "", model := translating(str.upper), "cs", glossary=path)
    assert '"No" as "Ne"' in model.requests[0].messages[0].text


async def test_what_did_not_pass_is_not_remembered(memory):
    await translated("One", "", scrambled, memory=memory, evaluator=scoring(3))
    assert "One" not in memory.read_text()


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b'msgid "a"\nmsgstr "b', "de.po', line 2"),
        (b"\xff\xfe", "de.po', line 1: this is not UTF-8"),
        (b'msgid ""\nmsgstr "Language: fr\\n"\n', "its language is fr"),
    ],
)
async def test_an_unusable_memory_is_refused_and_left_alone(memory, content, error):
    memory.write_bytes(content)
    with pytest.raises(ExecutorError, match=error):
        await translated("One", "", {}, memory=memory)
    assert memory.read_bytes() == content


async def test_a_memory_that_cant_be_written_is_refused_before_any_call(tmp_path):
    with pytest.raises(ExecutorError, match="can't be written"):
        await translated("One", "", {}, memory=tmp_path / "nowhere" / "de.po")


async def test_only_the_terms_in_a_segment_are_told_and_a_draft_must_use_them():
    model = Scripted("Schließe die Tickets.", "Schließe die Supportanfragen.")
    glossary = {"ticket": "Anfrage", "tick": "Haken", "Acme Cloud": "Acme Cloud"}
    run = await translate(model, "de", evaluator=scoring(10), glossary=glossary).run(
        "Close the tickets."
    )
    assert (run.text, run.outputs[0].passed) == ("Schließe die Supportanfragen.", True)
    assert model.requests[0].messages[0].text.endswith('\nTranslate "ticket" as "Anfrage".')
    assert 'must use "Anfrage"' in model.requests[1].messages[-1].text


@pytest.mark.parametrize(
    "saved",
    [
        "ticket,Anfrage\nsource,Quelle",
        "\ufeffticket;Anfrage\r\nsource;Quelle\r\n;\r\n",
        "German,English,Notes\nAnfrage,ticket,\nQuelle,source,",
        "sep=;\nEnglish;German\nticket;Anfrage\nsource;Quelle",
        'Source,Target,,\n\n"ticket", "Anfrage",,\nsource\u00a0,Quelle,,\n',
        "\ten\tde\r\tticket\tAnfrage\r\tsource\tQuelle\r\tticket\tAnfrage",
    ],
)
async def test_a_glossary_as_a_spreadsheet_saves_it(tmp_path, saved):
    (path := tmp_path / "terms.csv").write_bytes(saved.encode())
    await translated("English ticket source", "", model := translating(str.upper), glossary=path)
    told = model.requests[0].messages[0].text.splitlines()[1:]
    assert told == ['Translate "ticket" as "Anfrage".', 'Translate "source" as "Quelle".']


@pytest.mark.parametrize(
    ("saved", "error"),
    [
        (b"Our terms,\nticket,Anfrage", "line 1: a glossary's row has two cells"),
        (b"ticket,Anfrage\nshop,Laden,a note", "line 2: a glossary's row has two cells"),
        (b"ticket,Anfrage\nTicket,Karte", "line 2: 'Ticket' has another translation on line 1"),
        (b"a,b\nsize,Gr\xf6\xdfe", "line 2: this is not UTF-8"),
        (b'a,b\n"size,x', "line 2: not CSV"),
        (b"a,b;c", "more than one of comma"),
        (b'a,b,c\n"d, e",f,g', "line 1: a glossary's row has two cells"),
        (b"French,German\nun,eins", "line 1: this glossary is for French and German"),
        (b"", "has no terms"),
    ],
)
def test_an_unusable_glossary_is_refused(tmp_path, saved, error):
    (path := tmp_path / "terms.csv").write_bytes(saved)
    with pytest.raises(InvalidInputError, match=f"terms.csv'.*{error}"):
        translate(Scripted(), glossary=path)


async def test_under_strict_a_failing_segment_leaves_an_entry_to_fill_in(memory):
    text, options = "Open 2 of the\nlarge valves.\n", {"memory": memory, "strict": True}
    for _ in range(2):
        with pytest.raises(ExecutorError, match="strict is set"):
            await translated(text, "a.md", lambda _: "Öffne die Ventile.", **options)
    entry = 'msgid "Open 2 of the large valves."\nmsgstr "'
    assert memory.read_text().count(entry) == 1
    memory.write_text(memory.read_text().replace(entry, f"{entry}Zwei Ventile auf."))
    result, _ = await translated(text, "a.md", {}, **options)
    assert result.text.split() == ["Zwei", "Ventile", "auf."]
