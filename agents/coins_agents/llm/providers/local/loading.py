"""From a name or a folder to a model and its tokenizer. None of a model's own code is run."""

import contextlib
import warnings
from collections.abc import Iterator
from logging import ERROR
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, PeftModel, get_peft_model_state_dict, load_peft_weights
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging
from transformers.utils.hub import cached_file

from coins_env import CoinsError
from coins_env.support.text import printable


def load(name: str) -> tuple[Any, Any]:
    """Return the model, with any LoRA adapter merged in, and its tokenizer. Raises CoinsError."""
    if name.startswith("~"):
        name = str(Path(name).expanduser())
    base = tokens_from = name
    try:
        is_adapter = _has_file(name, "adapter_config.json") and not _has_file(name, "config.json")
        if is_adapter:
            base = str(PeftConfig.from_pretrained(name).base_model_name_or_path)
            tokens_from = name if _has_file(name, "tokenizer_config.json") else base
        if not _has_file(base, "config.json"):
            raise CoinsError(_not_found_message(base))
        with _quietly():
            model = _load_base_model(base)
        if is_adapter:
            model = _merge_adapter(model, name)
        tokenizer = AutoTokenizer.from_pretrained(tokens_from, trust_remote_code=False)
    except Exception as error:  # each file has its own reader, and each reader its own errors
        cause = printable(str(error).strip().partition("\n")[0])[:300]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run. Serve it, and use openai:NAME."
        raise CoinsError(f"Cannot load hf:{name}: {cause}") from error
    return model.eval(), tokenizer


def _merge_adapter(model: Any, name: str) -> Any:
    """Return the model with an adapter's weights merged in. Raises CoinsError unless all fit.

    peft itself only warns, and the base model would then play under the adapter's name.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapted = PeftModel.from_pretrained(model, name)
    needed = get_peft_model_state_dict(adapted, save_embedding_layers=False).keys()
    given = load_peft_weights(name, device="cpu").keys()
    unused = {key for key in given - needed if "lora_" in key}
    if mismatched := (needed - given) | unused:
        raise CoinsError(f"the adapter does not fit its base model's layers, at {min(mismatched)}.")
    return adapted.merge_and_unload()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide transformers' own report and progress bar, so that an error is one line."""
    level = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
    logging.set_verbosity(ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def _has_file(name: str, file: str) -> bool:
    """Return whether a model's folder, or its repository on the hub, has that file."""
    try:
        return cached_file(name, file) is not None
    except (OSError, ValueError):
        return False


def _not_found_message(name: str) -> str:
    """Return why no model of this name could be loaded."""
    if Path(name).exists():
        return f"{name} is not a folder with a config.json or an adapter_config.json in it."
    return (
        f"there is no folder {name}, and no model of that name could be downloaded from Hugging "
        "Face. Check the name and the network, and set HF_TOKEN for a private or gated model."
    )


def _load_base_model(name: str) -> Any:
    """Load a whole model, without running any code of its author's."""
    on_gpu = torch.cuda.is_available()
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        name,
        trust_remote_code=False,
        use_kernels=False,  # on CUDA, transformers would fetch code from the hub and run it
        attn_implementation=None,  # a config could otherwise name a kernel to download and run
        dtype="auto" if on_gpu else torch.float32,  # many CPUs can only imitate 16-bit floats
        device_map="auto" if on_gpu else None,
        output_loading_info=True,
    )
    model, report = loaded
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise CoinsError(f"it is not a whole text-generating model: it lacks {min(missing)}.")
    return model
