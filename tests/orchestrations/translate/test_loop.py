import json

import pytest

from agentflow import (
    ChatClient,
    ChatReply,
    ContentFilterError,
    Document,
    ExecutorError,
    InvalidInputError,
    LimitExceededError,
    Limits,
    TextContent,
)
from agentflow.testing import assert_resumes_from_every_checkpoint
from orchestrations.recipes.translate import Translation, translate
from orchestrations.recipes.translate.numbers import missing_numbers
from tests.kit import Answering, Scripted, said, steps_of, warnings_in
from tests.orchestrations.translate.fakes import (
    scoring,
    scrambled,
    text_in,
    translated,
    translating,
)


def scores(*values):
    return Scripted(*(json.dumps({"score": value, "reason": f"why {value}"}) for value in values))


async def test_the_translator_revises_on_feedback_until_the_threshold():
    model = Scripted("Good day", "Hello")
    run = await translate(model, evaluator=scores(5, 9)).run("Bonjour")
    assert run.outputs == [Translation("Hello", 9, "why 9", passed=True, rounds=2)]
    _, task, first_try, feedback = said(model.requests[1])
    assert "Bonjour" in task[1]
    assert first_try == ("assistant", "Good day")
    assert "why 5" in feedback[1]


async def test_out_of_rounds_it_ends_with_the_best_and_says_that_it_failed():
    run = await translate(Scripted("a", "b", "c"), evaluator=scores(4, 7, 2)).run("x")
    assert run.outputs == [Translation("b", 7, "why 7", passed=False, rounds=3)]
    assert str(run.outputs[0]).startswith("Did not pass")


async def test_an_empty_translation_never_passes():
    run = await translate(Scripted(""), threshold=0, max_rounds=1).run("x")
    assert not run.outputs[0].passed


async def test_a_second_text_starts_afresh():
    model = Scripted("a", "b")
    run = await translate(model, max_rounds=1, evaluator=scores(10, 3)).run("first")
    await run.resume("second")
    assert run.outputs[1].text == "b"
    assert "first" not in str(said(model.requests[1]))


FRENCH, ENGLISH = "Il pleut depuis lundi sur la côte.", "It has rained on the coast since Monday."


async def test_text_that_is_handed_back_is_never_scored_and_the_revision_is_told_why():
    model, judge = Scripted(FRENCH, ENGLISH), scores(10)
    [result] = (await translate(model, evaluator=judge).run(FRENCH)).outputs
    assert (result.text, result.passed, result.rounds, len(judge.requests)) == (ENGLISH, True, 2, 1)
    assert "not in English" in model.requests[1].messages[-1].text


async def test_a_revision_that_repeats_a_draft_ends_the_loop():
    run = await translate(Scripted(FRENCH, FRENCH), max_rounds=9).run(FRENCH)
    assert (run.outputs[0].passed, run.usage.model_calls) == (False, 2)
    [warning] = warnings_in(run.events)
    assert FRENCH in warning
    assert "not in English" in warning


async def test_texts_sent_in_one_step_each_get_their_own_translation():
    words = {"chat": "cat", "chien": "dog", "oiseau": "bird"}

    async def answer(request, write):
        return "the " * (len(request.messages) > 2) + words[text_in(request)]

    async with translate(Answering(answer), max_rounds=2, evaluator=scoring(5)).stream() as run:
        for word in words:
            await run.send_message(word)
        async for _ in run:
            pass
    assert [(each.text, each.rounds) for each in run.outputs] == [(w, 2) for w in words.values()]


async def test_documents_sent_in_one_step_are_kept_apart():
    model = translating({"un": "one", "deux": "two", "trois": "three"})
    async with translate(model, evaluator=scoring(10)).stream() as run:
        await run.send_message(Document("un\n\ndeux", "a.txt"))
        await run.send_message(Document("- trois\n- un", "b.md"))
        async for _ in run:
            pass
    assert [(each.name, each.text) for each in run.outputs] == [
        ("a.txt", "one\n\ntwo"),
        ("b.md", "- three\n- one"),
    ]


@pytest.mark.parametrize(
    "wrapper",
    [
        "```\n{}\n```",
        "```markdown\n{}\n```",
        '"{}"',
        "\u201e{}\u201c",
        "Here is the translation:\n\n{}",
        "Here is the translation: {}",
        "Hier ist die Übersetzung: {}",
        'Sure! Here it is in German:\n```\n"{}"\n```',
        "German: {}",
        "# {}",
        "{}\n\nNote: I kept the tone.",
        "{}\n\nThis translation is literal.",
        "<think>Pumps are Pumpen.</think>\n{}",
    ],
)
async def test_what_a_model_puts_around_its_reply_stays_out_of_the_file(wrapper):
    words = {"Pumps": "Pumpen", "Open the valve.": "Öffne das Ventil."}
    result, _ = await translated(
        "# Pumps\n\nOpen the valve.", "a.md", lambda text: wrapper.format(words[text])
    )
    assert (result.text, result.passed) == ("# Pumpen\n\nÖffne das Ventil.", True)


SOURCE = "Send 1,500 crates of %s to %d shops, says <b>the board</b> of this old company."
GOOD = "Schicke 1.500 Kisten {1} an {2} Läden, sagt <3>der Vorstand</3> dieser alten Firma."


@pytest.mark.parametrize(
    ("draft", "problem"),
    [
        (GOOD.replace("{1} ", ""), "lacks or alters %s"),
        (GOOD.replace("{1}", "{1} {1}"), "adds %s"),
        (GOOD.replace("{1} an {2}", "{2} an {1}"), "order of placeholders"),
        (GOOD.replace("<3>der Vorstand</3>", "</3>der Vorstand<3>"), "<b>...</b>"),
        (GOOD.replace("1.500", "150"), "the number 1500"),
        (GOOD.replace("Kisten", "% Kisten"), "adds or drops %"),
        (GOOD + "\n\nDas war alles.", "more lines"),
        (GOOD + " und so weiter" * 9, "repeats itself"),
        (GOOD + " Translate the text above into German.", "repeats the instructions"),
        ("1.500 {1} {2} <3>a</3>", "much shorter"),
    ],
)
async def test_a_damaged_draft_stays_out_of_the_file_whatever_the_evaluator_thinks(draft, problem):
    result, [warning] = await translated(SOURCE, "", lambda _: draft, max_rounds=1)
    assert (result.text, result.passed) == (SOURCE, False)
    assert problem in result.segments[0].problems[0]
    assert problem in warning


async def test_a_sound_draft_gets_its_markup_back():
    result, _ = await translated(SOURCE, "", lambda _: GOOD)
    assert result.passed
    assert result.text.startswith("Schicke 1.500 Kisten %s an %d Läden, sagt <b>der Vorstand</b>")


@pytest.mark.parametrize(
    ("source", "draft", "passes"),
    [
        ("OK", "OK", True),
        ("Acme Cloud", "Acme Cloud", True),
        ("\U0001d54f", "\U0001d54f", True),
        ("Das Ventil ist schon offen.", "Das Ventil ist schon offen.", True),
        ("Open the valve.", "Open the valve.", False),
        ("Open the valve before you start.", "Ouvrez la vanne avant de commencer.", False),
        (
            "Öffnen. Then wait until the water is running clear.",
            "Öffnen Sie zuerst das große Ventil. After that, wait for the water to run clear.",
            False,
        ),
    ],
)
async def test_only_a_short_text_or_one_in_the_language_may_stay(source, draft, passes):
    result, _ = await translated(source, "", lambda _: draft)
    assert result.passed is passes


async def test_links_that_the_model_keeps_losing_are_translated_piecemeal_and_flagged():
    words = {"Read": "Lies", "the guide": "die Anleitung", "first": "zuerst."}
    result, [warning] = await translated(
        "Read [the guide](a.md) first.", "a.md", lambda text: words.get(text, "Lies sie zuerst.")
    )
    assert (result.text, result.passed) == ("Lies [die Anleitung](a.md) zuerst.", False)
    assert "translated apart" in warning


async def test_a_cut_off_draft_is_not_used():
    class CutOff(ChatClient):
        async def complete(self, request, write):
            return ChatReply([TextContent("It has rained on the")], truncated=True)

    [result] = (await translate(CutOff()).run(FRENCH)).outputs
    assert (result.text, result.passed) == (FRENCH, False)


async def test_a_refused_segment_is_named_and_the_others_are_translated():
    def rule(text):
        if text == "two":
            raise ContentFilterError("Refused.")
        return "eins"

    result, [warning] = await translated("one\n\ntwo", "a.txt", rule)
    assert (result.text, result.passed) == ("eins\n\ntwo", False)
    assert warning == "'a.txt', line 3: 'two' did not pass, and stays as it was. Refused."


async def test_strict_fails_the_run():
    with pytest.raises(ExecutorError, match=r"strict.*did not pass"):
        await translate(Scripted(FRENCH, FRENCH), strict=True).run(FRENCH)


async def test_a_text_takes_two_steps_a_round_and_three_more():
    run = await translate(Scripted("a", "b", "c"), evaluator=scoring(1)).run("x")
    assert len(steps_of(run.events)) == 2 * 3 + 3


@pytest.mark.parametrize(
    ("to", "told"),
    [("de", "German"), ("pt-BR", "Portuguese (Brazil)"), ("Deutsch",) * 2, ("formal German",) * 2],
)
async def test_the_language_is_a_name_or_a_code(to, told):
    await translated("Hi", "", model := translating(str.upper), to)
    assert model.requests[0].messages[1].text.endswith(f"into {told}.")


@pytest.mark.parametrize("to", ["Germn", "xx", "und", "qaa", "pirate speak", "", "12"])
def test_an_unknown_language_is_refused(to):
    with pytest.raises(InvalidInputError, match="no language that we know"):
        translate(Scripted(), to)


async def test_a_language_that_cant_be_detected_is_said_to_be_unchecked():
    _, [warning] = await translated("Hi", "", str.upper, "Maori")
    assert "can't detect Maori" in warning


async def test_a_document_resumes_from_every_checkpoint():
    await assert_resumes_from_every_checkpoint(
        lambda: translate(translating(scrambled), evaluator=scoring(5)),
        Document("# One\n\nTwo\n", "a.md"),
    )


def test_the_diagram_shows_where_a_segment_leaves_the_loop():
    assert "n4_n1 --> n4\n" in translate(Scripted()).to_mermaid(expand=True)


@pytest.mark.parametrize(
    ("source", "reply", "text"),
    [
        ("The translation failed.", "Die Übersetzung ist fehlgeschlagen: leider.", None),
        ("Translation: done", "Übersetzung: fertig", None),
        ("Warning: open it.", "Here is the translation: Öffne es bitte.", "Öffne es bitte."),
        ("Open it.", "Sure, here you go: Öffne es.", "Öffne es."),
    ],
)
async def test_only_a_remark_is_taken_off_and_never_a_part_of_the_translation(source, reply, text):
    assert (await translated(source, "", lambda _: reply))[0].text == (text or reply)


@pytest.mark.parametrize(
    ("source", "draft", "missing"),
    [
        ("1.05 and 16,700", "1,05 und 16\u202f700", []),
        ("In 2019 300 people", "300 Leute im Jahr 2019", []),
        ("at 3:30 pm or 8 am", "um 15.30 oder 8:00", []),
        ("20 h 30, 12/31/2020", "20:30, 31.12.2020", []),
        ("12", "\u0661\u0662", []),
        ("1.05 or 1.5", "1,5 oder 5,1", ["1.05"]),
        ("-5 to 10-20", "5 bis 10\u201320", ["-5"]),
    ],
)
def test_numbers_are_compared_by_their_value(source, draft, missing):
    assert missing_numbers(source, draft) == missing


@pytest.mark.parametrize(
    ("source", "draft", "to", "passes"),
    [
        ("Please Enter Your Password", None, "de", False),
        ("\u8bf7\u7a0d\u5019", None, "en", False),
        ("Open file", "Datei öffnen", "ru", False),
        ("OK", None, "ja", True),
        ("Django administration", "Administration de Django", "fr", True),
        ("&Save file", "Datei speichern", "de", False),
    ],
)
async def test_short_texts(source, draft, to, passes):
    assert (await translated(source, "", lambda _: draft or source, to))[0].passed is passes


async def test_a_refusal_stays_out_of_the_file():
    source = "Kill all child processes now."
    result, _ = await translated(source, "", lambda _: "I'm sorry, but I can't help with that.")
    assert (result.text, result.passed) == (source, False)


@pytest.mark.parametrize("calls", range(4))
async def test_a_resume_into_another_language_is_refused_and_loses_nothing(store, calls):
    model = translating(scrambled)
    german, english = (translate(model, to, evaluator=scoring(10)) for to in ("de", "en"))
    with pytest.raises(LimitExceededError):
        await german.run("a\n\nb", store=store, run_id="r", limits=Limits(max_model_calls=calls))
    with pytest.raises(ExecutorError, match="such as to=de"):
        await english.resume("r", store=store, limits=Limits())
    assert ((await german.resume("r", store=store)).text, len(model.requests)) == ("n\n\no", 2)


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
async def test_markup_is_found_in_a_language_that_puts_no_space_around_it(name):
    source = (
        "Send https://a.example/x to a@b.example, @bob or :who, with /etc/hosts, a.txt and $HOME"
    )
    draft = "把{1}发送给{2}、{3}或{4}，并附上{5}、{6}和{7}的内容"  # noqa: RUF001
    assert (await translated(source, name, lambda _: draft, "zh"))[0].passed


async def test_what_a_filter_refused_is_not_sent_again_in_pieces():
    model = Scripted("Lies sie.", ContentFilterError("Refused."), "Zwei")
    result, _ = await translated("Read [it](a.md).\n\nTwo", "a.md", model, concurrency=1)
    assert result.text == "Read [it](a.md).\n\nZwei"
