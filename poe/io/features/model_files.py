"""Where a pretrained model's files are: in a folder, or at one commit on the hub.

Nothing here loads torch, and nothing waits long for a hub that does not answer.
"""

import hashlib
import json
import queue
import re
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.file_download import repo_folder_name

from poe.support.files import PathLike

MODULES = "modules.json"  # A model for sentence-transformers lists its parts in this file.
_SETTINGS = ("config.json", MODULES)  # Every model has one of these.
_COMMIT = re.compile(r"[0-9a-f]{40}")
# How long to wait for the hub's first answer, with and without a download to fall back on.
_SECONDS_IF_CACHED = 4
_SECONDS_OTHERWISE = 20


class ModelFolder:
    """A model in a folder of the user's.

    Attributes
    ----------
    name : str
    version : str
        It changes if the model does.
    options : dict
        What every ``from_pretrained`` needs, beside the name, to load these very files.
    """

    def __init__(self, folder: Path, kind: str) -> None:
        self._folder = folder
        self.name = str(folder.resolve())
        self.options: dict[str, Any] = {}
        files = sorted(
            path for path in folder.iterdir() if path.suffix in (".json", ".safetensors")
        )
        if kind == "text":
            for name in module_folders(self):
                subfolder = folder / name
                if subfolder != folder:
                    files += sorted(path for path in subfolder.rglob("*") if path.is_file())
        self.version = _fingerprint(files)

    def find(self, file: str) -> Path | None:
        """One of its files, or None if it has no such file."""
        path = self._folder / file
        return path if path.is_file() else None


class HubModel:
    """A model at one commit on the hub. It has the members of a ModelFolder.

    A branch or tag stands for the commit that the hub names now or, if the hub does not answer,
    the one that it named last.
    """

    def __init__(self, name: str, revision: str) -> None:
        self.name = name
        self._revision = revision
        self._commit = revision if _COMMIT.fullmatch(revision) else self._resolved()
        self.version = f"{name} {self._commit}"

    @property
    def options(self) -> dict[str, Any]:
        return {"revision": self._commit, "local_files_only": not self._is_online}

    def find(self, file: str) -> Path | None:
        cached = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self._commit)
        if cached is not None:  # Anything but a path means that the hub had no such file.
            return Path(cached) if isinstance(cached, str) else None
        if isinstance(self._answer, Exception):  # A file that is not here may still exist.
            raise self._unavailable(self._answer) from self._answer
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self._commit))
        except Exception as error:
            if not _is_not_found(error):
                raise self._unavailable(error) from error
        self._remember_absence(file)
        return None

    def _resolved(self) -> str:
        if isinstance(self._answer, str):
            return self._answer
        if self._cached_commit is None:
            raise self._unavailable(self._answer) from self._answer
        return self._cached_commit

    @property
    def _is_online(self) -> bool:
        return isinstance(self._answer, str)

    @cached_property
    def _cached_commit(self) -> str | None:
        for file in _SETTINGS:
            with suppress(errors.HFValidationError):  # Asking the hub reports a malformed name.
                path = huggingface_hub.try_to_load_from_cache(
                    self.name, file, revision=self._revision
                )
                if isinstance(path, str):
                    return Path(path).parent.name  # A download's folder is named for its commit.
        return None

    @cached_property
    def _answer(self) -> str | Exception:
        """The revision's commit according to the hub, or why the hub gave none.

        A thread asks, because a client's own timeout does not cover looking up the host.
        """
        seconds = _SECONDS_IF_CACHED if self._cached_commit else _SECONDS_OTHERWISE
        answers: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

        def ask() -> None:
            try:
                answers.put(_commit_on_hub(self.name, self._revision, seconds))
            except Exception as error:
                answers.put(error)

        threading.Thread(target=ask, daemon=True).start()
        try:
            return answers.get(timeout=seconds)
        except queue.Empty:
            return TimeoutError(f"The hub did not answer in {seconds} seconds")

    def _remember_absence(self, file: str) -> None:
        """Leave the mark that the hub's client leaves. It leaves none for a mirror's bare 404."""
        folder = repo_folder_name(repo_id=self.name, repo_type="model")
        mark = Path(constants.HF_HUB_CACHE, folder, ".no_exist", self._commit, file)
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()

    def _unavailable(self, error: Exception) -> ValueError:
        at = "" if self._revision == "main" else f" at the revision {self._revision!r}"
        return ValueError(
            f"The model {self.name!r}{at} is no folder here, and could not be downloaded: "
            f"{first_sentence(error)}. Check its name, and the connection to huggingface.co."
        )


ModelFiles = ModelFolder | HubModel


def locate(model: PathLike, revision: str | None, kind: str) -> ModelFiles:
    """``kind`` is that of the inputs."""
    if not Path(model).is_dir():
        return HubModel(str(model), _revision_in(revision or "main", str(model)))
    if revision:
        raise ValueError(f"The model {model} is a folder, so it has no revisions.")
    return ModelFolder(Path(model), kind)


def _revision_in(version: str, model: str) -> str:
    """The ``version`` of a HubModel may stand for its commit. No branch or tag has a space."""
    name, _, revision = version.rpartition(" ")
    if name not in ("", model):
        raise ValueError(
            f"The revision {version!r} is not one of the model {model!r}. "
            "Give a commit, tag or branch of that model, or name the model that it belongs to."
        )
    return revision


def module_folders(files: ModelFiles) -> list[str]:
    """For sentence-transformers, the subfolder of each module, which is "" for one at the top."""
    path = files.find(MODULES)
    if path is None:
        return []
    try:
        return [module["path"] for module in json.loads(path.read_bytes())]
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(
            f"The model {files.name!r} could not be loaded, because its {MODULES} is damaged."
        ) from error


def first_sentence(error: Exception) -> str:
    first_line = str(error).strip().split("\n")[0]
    return first_line.split(". ")[0].rstrip(".")


def _commit_on_hub(name: str, revision: str, seconds: float) -> str:
    for file in _SETTINGS:
        address = huggingface_hub.hf_hub_url(name, file, revision=revision)
        try:
            # Unlike a download, this neither tries again nor falls back on the cache.
            huggingface_hub.get_hf_file_metadata(address, timeout=seconds)
        except errors.HfHubHTTPError as error:
            if not _is_not_found(error):
                raise
        else:
            # The download makes the cache remember which commit the revision stands for.
            return Path(huggingface_hub.hf_hub_download(name, file, revision=revision)).parent.name
    raise FileNotFoundError(f"The hub has no {_SETTINGS[0]} for it")


def _is_not_found(error: Exception) -> bool:
    """A mirror says so only by its status, which the client may wrap in an error of its own."""
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return any(response is not None and response.status_code == 404 for response in responses)


def _fingerprint(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
