"""Finding a model's files, and downloading them the first time."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from agentflow import ModelError, ModelNotFoundError

_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class NotServedError(ModelNotFoundError):
    """The hub answered, and would not give the model."""


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """The files of one kind of model, as patterns."""

    required: Sequence[str]
    wanted: Sequence[str]
    unwanted: Sequence[str] = ()
    usual: Sequence[str] = ()  # a cache that lacks one of these is taken as unfinished


CHAT_MODEL = ModelFiles(
    required=["tokenizer.json", "*.safetensors"],
    wanted=["*.json", "*.safetensors", "*.jinja"],
    unwanted=["*/*"],  # other formats of the same weights
    usual=["config.json", "tokenizer_config.json"],
)


def model_folder(model: str, files: ModelFiles = CHAT_MODEL) -> Path:
    """`model` if it is a folder, or else that Hugging Face repository's place in the cache."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _fetch(model, files)
    if not _holds(folder, files.required):
        raise ModelNotFoundError(
            f"{model!r} is no model that can run here: it needs {' and '.join(files.required)}."
        )
    return folder


def _holds(folder: Path, patterns: Sequence[str]) -> bool:
    return all(any(folder.glob(pattern)) for pattern in patterns)


def _fetch(repository: str, files: ModelFiles) -> Path:
    from huggingface_hub import errors, snapshot_download

    def snapshot(cached_only: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                allow_patterns=list(files.wanted),
                ignore_patterns=list(files.unwanted),
                local_files_only=cached_only,
            )
        )

    try:
        # Later runs are quick, quiet and offline. Another program may have cached only some files.
        if _holds(cached := snapshot(cached_only=True), [*files.required, *files.usual]):
            return cached
    except errors.HFValidationError:
        raise ModelNotFoundError(
            f"{repository!r} is neither a folder nor the name of a Hugging Face repository."
        ) from None
    except (errors.LocalEntryNotFoundError, errors.IncompleteSnapshotError):
        pass
    try:
        return snapshot(cached_only=False)
    except Exception as error:
        raise _download_failure(repository, error) from error
    finally:
        gc.collect()  # the hub leaves its progress bars open, and the cursor inside them, till then


def _download_failure(repository: str, error: BaseException) -> ModelError:
    """The hub's client reports most failures as a miss in its cache, with the real one as cause."""
    from huggingface_hub.errors import HfHubHTTPError

    while error.__cause__ is not None and not isinstance(error, HfHubHTTPError):
        error = error.__cause__
    failed = f"{repository!r} is no folder, and could not be downloaded from Hugging Face"
    way_out = "or give a folder that holds the model"
    if not isinstance(error, HfHubHTTPError):
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        return ModelError(f"{failed} ({cause}). Check the network and the disk, {way_out}.")
    response = error.response
    answer = f"HTTP {response.status_code} {response.reason_phrase} for {response.url.path}"
    if error.server_message:
        answer += f" ({' '.join(error.server_message.split())[:200]})"
    if response.status_code in _REFUSALS:
        return NotServedError(
            f"{failed}, which answered {answer}. Check the name and your access, {way_out}."
        )
    return ModelError(f"{failed}, which answered {answer}. Try again later, {way_out}.")
