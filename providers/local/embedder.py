"""An embedding model that runs inside the process, on ONNX Runtime."""

import threading
from functools import cache
from os import PathLike, fspath
from pathlib import Path

import anyio

from agentflow import ConfigurationError, Embedder, InvalidInputError, ModelError
from providers.local.weights import ModelFiles, model_folder

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model.onnx"
_FILES = ModelFiles(["tokenizer.json", _WEIGHTS], wanted=["tokenizer.json", f"{_WEIGHTS}*"])
_MOST_TOKENS = 256
_MOST_CHARACTERS = 20 * _MOST_TOKENS  # so that a huge text isn't tokenized only to be cut

_loading = threading.Lock()


class LocalEmbedder(Embedder):
    """An embedder that runs `model`, a Hugging Face repository or folder, with the `local` extra.

    A text's vector is the mean of those of its first 256 tokens. The default is for English.
    """

    def __init__(self, model: str | PathLike[str] = DEFAULT_MODEL) -> None:
        self.model = self._source = fspath(model)

    def __repr__(self) -> str:
        return f"LocalEmbedder({self.model!r})"

    def load(self) -> None:
        """Download and load the model now, rather than in the first call."""
        _load(self._source)

    async def embed(self, texts: list[str]) -> list[list[float]]:
        if isinstance(texts, str):
            raise InvalidInputError("embed takes a list of texts, not one text.")
        return await anyio.to_thread.run_sync(
            lambda: list(map(_load(self._source).embed, texts)), abandon_on_cancel=True
        )


class _LoadedModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        # Or its idle threads would take the processor from a chat model beside it.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
            self._session = onnxruntime.InferenceSession(
                folder / _WEIGHTS, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has a base class of its own
            raise ModelError(f"The embedding model in {folder} can't be loaded: {error}") from error
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()

    def embed(self, text: str) -> list[float]:
        """One text at a time needs no padding, which costs more on a CPU than a batch saves."""
        import numpy as np

        tokens = self._tokenizer.encode(text[:_MOST_CHARACTERS].encode(errors="replace").decode())
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {
            each.name: np.array([given[each.name]], np.int64) for each in self._session.get_inputs()
        }
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return list(map(float, mean / (np.linalg.norm(mean) or 1)))


def _load(model: str) -> _LoadedModel:
    with _loading:
        return _load_once(model)


@cache
def _load_once(model: str) -> _LoadedModel:
    try:
        return _LoadedModel(model_folder(model, _FILES))
    except ImportError as error:
        raise ConfigurationError(
            "LocalEmbedder needs agentflow's `local` extra. Install it, as in `pip install "
            '".[local]"` in a clone.'
        ) from error
