"""What can be known of a model's folder without loading torch."""

import functools
import hashlib
from pathlib import Path

from coins_agents.llm.options import ModelOptions

FRAMING_FILE = "framing.toml"  # the framing that a model was tuned on, and so its default
_MODEL_FILES = {".bin", ".jinja", ".json", ".safetensors"}


def own_framing(options: ModelOptions) -> Path | None:
    """Return the framing file in a local model's folder, if it has one."""
    return next((path for path in _folder_files(options) if path.name == FRAMING_FILE), None)


def fingerprint(options: ModelOptions) -> str:
    """Return a hash of the model files in a local folder, or "" for any other model."""
    files = [path for path in _folder_files(options) if path.suffix in _MODEL_FILES]
    digests = b"".join(_file_digest(path.resolve(), path.stat().st_ctime_ns) for path in files)
    return hashlib.sha256(digests).hexdigest()[:16] if files else ""


def _folder_files(options: ModelOptions) -> list[Path]:
    folder = Path(options.model_name).expanduser()
    return sorted(filter(Path.is_file, folder.glob("*"))) if options.service == "hf" else []


@functools.cache
def _file_digest(path: Path, changed_at: int) -> bytes:
    """Return a file's SHA-256. `changed_at` makes the cache notice an edit."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
