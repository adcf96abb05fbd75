"""A model loaded by mistralrs, and generating text with it off the event loop."""

import json
import os
import re
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import anyio

from agentflow import ConfigurationError, ContextOverflowError, ModelError, ModelSettings, Usage
from providers.local.prompt import Prompt
from providers.local.weights import model_folder

_loading = threading.Lock()


@dataclass(frozen=True, slots=True)
class Generation:
    text: str
    usage: Usage
    truncated: bool


class LoadedModel:
    def __init__(self, folder: Path) -> None:
        import mistralrs

        which: Any = mistralrs.Which.Plain(model_id=str(folder), dtype=mistralrs.ModelDType.F32)
        try:
            # One sequence at a time: on the CPU, a batch of prompts fails as "not contiguous".
            self._runner = mistralrs.Runner(
                which, max_seqs=1, in_situ_quant="Q8_0", token_source="none"
            )
        except ValueError as error:
            raise ModelError(f"mistralrs can't load the model in {folder}: {error}") from error
        self._submitting = threading.Lock()  # the runner raises if two threads submit at once
        self._control_tokens = _control_tokens(folder)

    async def generate(
        self,
        prompt: Prompt,
        settings: ModelSettings,
        write: Callable[[str], Awaitable[None]] | None = None,
    ) -> Generation:
        pieces: list[str] = []
        chunks = None
        try:
            chunks = await _in_thread(self._submit, prompt, settings)
            while (chunk := await _in_thread(next, chunks, None)) is not None:
                choice = chunk.choices[0]
                pieces.append(choice.delta.content or "")
                if write is not None:
                    await write(pieces[-1])
                if choice.finish_reason in ("stop", "length"):
                    usage = Usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                    return Generation("".join(pieces), usage, choice.finish_reason == "length")
        finally:
            del chunks  # dropping the stream stops the model, and a traceback would keep it alive
        raise ModelError("The embedded model stopped before its reply was complete.")

    def _submit(self, prompt: Prompt, settings: ModelSettings) -> Any:
        import mistralrs

        stop = settings.stop
        request = mistralrs.ChatCompletionRequest(
            model="default",
            messages=[
                {"role": role, "content": self._as_text(text)} for role, text in prompt.turns
            ],
            stream=True,
            temperature=settings.temperature or 0.0,
            max_tokens=settings.max_output_tokens,
            top_p=settings.top_p,
            stop_seqs=[stop] if isinstance(stop, str) else list(stop) if stop else None,
            grammar=prompt.grammar,
            grammar_type=None if prompt.grammar is None else "lark",
        )
        with self._submitting:
            return self._runner.send_chat_completion_request(request)

    def _as_text(self, text: str) -> str:
        """Break up markers such as <|im_end|>, which would let a message pose as another."""
        return self._control_tokens.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)


def load(model: str) -> LoadedModel:
    """One copy per process, however many clients name it."""
    os.environ.setdefault("RUST_LOG", "off")  # mistralrs would log to standard output
    with _loading:
        return _load(model)


@cache
def _load(model: str) -> LoadedModel:
    try:
        import huggingface_hub  # noqa: F401
        import mistralrs  # noqa: F401
    except ImportError as error:
        raise ConfigurationError(
            "The embedded model needs agentflow's `local` extra. Install it, as in `pip install "
            '".[local]"` in a clone, or choose another model with --model or --base-url.'
        ) from error
    return LoadedModel(model_folder(model))


def _control_tokens(folder: Path) -> re.Pattern[str]:
    added = json.loads((folder / "tokenizer.json").read_bytes()).get("added_tokens", ())
    markers = [re.escape(token["content"]) for token in added if token.get("special")]
    return re.compile("|".join(markers) or "(?!)")


async def _in_thread(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    except ValueError as error:
        if "sequence length is greater than" in str(error):
            raise ContextOverflowError(
                "The request is longer than the embedded model's context. Shorten it, or choose a "
                "larger model."
            ) from error
        raise ModelError(f"The embedded model failed: {error}") from error
