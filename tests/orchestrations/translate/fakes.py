"""Models that translate by a rule, and ways to run a document through them."""

import codecs
import json
import re
import subprocess

from agentflow import ChatClient, Document
from orchestrations.recipes.translate import translate
from tests.kit import Answering, warnings_in
from tests.services import program


def text_in(request):
    """What the model is asked to translate, with its markers."""
    return request.messages[1].text.rpartition("\n\n")[0]


def translating(rule):
    """`rule` is a function of the text, or a dictionary."""

    async def answer(request, write):
        return rule[text_in(request)] if isinstance(rule, dict) else rule(text_in(request))

    return Answering(answer)


def scoring(score):
    async def answer(request, write):
        return json.dumps({"score": score, "reason": f"why {score}"})

    return Answering(answer)


def scrambled(text):
    """Other words, with all else kept."""
    return codecs.encode(text, "rot13")


def sources(model):
    return sorted(map(text_in, model.requests))


async def translated(text, name, model, to="German", **options):
    """The result and the warnings, with an evaluator that gives 10."""
    model = model if isinstance(model, ChatClient) else translating(model)
    options.setdefault("evaluator", scoring(10))
    run = await translate(model, to, **options).run(Document(text, name))
    [result] = run.outputs
    assert run.text == result.text
    return result, warnings_in(run.events)


def msgfmt_errors(text, *options):
    command = [program("msgfmt"), "-c", *options, "-o", "-", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    return done.stderr.decode() if done.returncode else ""


def without_msgstrs(text):
    text = re.sub(r'(?m)^(msgstr(\[\d\])? ".*(\r?\n|\Z)(".*(\r?\n|\Z))*)+', "", text)
    return re.sub(r"(?m)^#, fuzzy\r?\n| fuzzy,", "", text)
