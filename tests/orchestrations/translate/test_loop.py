import json

from orchestrations.recipes.translate import Translation, translate
from tests.kit import Scripted, said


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
