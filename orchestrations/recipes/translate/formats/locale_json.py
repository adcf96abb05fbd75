"""JSON: its string values are prose, and all else stays."""

import json
import re

from orchestrations.recipes.translate.formats.rewriter import Rewriter, edited
from orchestrations.recipes.translate.formats.ui_message import rewrite_message
from orchestrations.recipes.translate.messages import Context

_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>\s*:)?|[{}\[\]]')
_DEEPEST_KEYS = 6


def rewrite_json(text: str, rewriter: Rewriter) -> str:
    _check(text, rewriter)
    escapes_all = text.isascii() and "\\u" in text
    keys: list[str] = []  # one for each open object or array
    edits, line, position = [], 1, 0
    for token in _TOKEN.finditer(text):
        if token["colon"]:
            keys[-1] = json.loads(token["string"])
        elif token["string"]:
            line, position = line + text.count("\n", position, token.start()), token.start()
            path = ".".join(filter(None, keys[-_DEEPEST_KEYS:]))
            source, context = (
                json.loads(token[0]),
                Context(notes=f"Its key is {path}" if path else ""),
            )
            if (result := rewrite_message(source, context, line, rewriter)) != source:
                edits.append((*token.span(), json.dumps(result, ensure_ascii=escapes_all)))
        elif token[0] in "{[":
            keys.append("")
        else:
            keys.pop()
    return edited(text, edits)


def _check(text: str, rewriter: Rewriter) -> None:
    try:
        json.loads(text, parse_int=str)  # which has no limit on digits
    except json.JSONDecodeError as error:
        cause = f"this is not JSON ({error.msg}, column {error.colno})."
        raise rewriter.broken(cause, error.lineno) from None
    except RecursionError:
        raise rewriter.broken("this JSON is nested too deeply.", 1) from None
