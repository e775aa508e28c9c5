"""What can be known of a model's folder without loading torch."""

import functools
import hashlib
from pathlib import Path

from coins_agents.llm.options import ModelOptions

FRAMING_FILE = "framing.toml"  # the framing that a model was tuned on, and so its default
_MODEL_FILES = {".bin", ".jinja", ".json", ".safetensors"}


def own_framing(options: ModelOptions) -> Path | None:
    return next((path for path in _files(options) if path.name == FRAMING_FILE), None)


def fingerprint(options: ModelOptions) -> str:
    """Changes when the model in a folder is trained again. Empty for any other model."""
    files = [path for path in _files(options) if path.suffix in _MODEL_FILES]
    digests = b"".join(_digest(path.resolve(), path.stat().st_ctime_ns) for path in files)
    return hashlib.sha256(digests).hexdigest()[:16] if files else ""


def _files(options: ModelOptions) -> list[Path]:
    folder = Path(options.model_name).expanduser()
    return sorted(filter(Path.is_file, folder.glob("*"))) if options.service == "hf" else []


@functools.cache
def _digest(path: Path, changed_at: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
