"""Teach a small model to follow one-line strategies: LoRA with TRL, on exported games.

pip install '.[local]' trl
python agents/examples/finetune.py --out runs/tuned
"""

import argparse
import shutil
from pathlib import Path

import torch
from datasets import Dataset, load_dataset
from peft import LoraConfig
from teachers import OPPONENTS, TAUGHT, WORDINGS
from torch.nn.functional import cross_entropy
from transformers import AutoTokenizer, set_seed
from trl import SFTConfig, SFTTrainer

from coins_agents.llm import chat_text
from coins_benchmarks.export import export_teacher


class ReplyTrainer(SFTTrainer):
    """SFTTrainer's loss. On a CPU, TRL also scores the prompt's tokens, which doubles the time."""

    def compute_loss(self, model, inputs, **_):
        labels = inputs.pop("labels")[:, 1:]
        places = (labels >= 0).any(dim=0).nonzero()[:, 0]
        logits = model(**inputs, logits_to_keep=places, use_cache=False).logits
        return cross_entropy(logits.flatten(0, 1).float(), labels[:, places].flatten())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--rows", type=int, default=220, help="for each teacher and intent")
parser.add_argument("--out", type=Path, default=Path("runs/tuned"))
arguments = parser.parse_args()

for teacher, wordings in WORDINGS.items():
    export_teacher(
        teacher,
        arguments.out / "games" / teacher.__name__,
        strategies=wordings[:TAUGHT],
        opponents=OPPONENTS,
        seeds=range(1000, 1015),  # far from those of a tournament
        framing="compact",
        test_every=0,  # agreement.py tests on games of its own
    )
rows = load_dataset("json", data_files=f"{arguments.out}/games/*/train.jsonl", split="train")
rows = rows.filter(lambda row: row["seed"] % 5 < 4)  # four games in five are plenty
# Most beats are peaceful. In equal numbers, the rare ones that tell strategies apart count too.
kinds = rows.shuffle(seed=0).to_pandas().groupby(["policy", "intent"])
tokenizer = AutoTokenizer.from_pretrained(arguments.model)


def tokenize(row):
    """The reply, after exactly the tokens that the model will have read when it plays."""
    prefix = chat_text(tokenizer, row["prompt"])
    texts = [prefix, prefix + row["completion"][0]["content"] + tokenizer.eos_token]
    asked, whole = tokenizer(texts, add_special_tokens=not tokenizer.chat_template)["input_ids"]
    return {"input_ids": whole, "labels": [-100] * len(asked) + whole[len(asked) :]}


chosen = Dataset.from_pandas(kinds.head(arguments.rows))
has_bfloat16 = torch.cpu._is_avx512_bf16_supported()  # others imitate it, far more slowly
set_seed(0)
trainer = ReplyTrainer(
    arguments.model,
    train_dataset=chosen.map(tokenize, remove_columns=chosen.column_names),
    peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
    args=SFTConfig(
        arguments.out,
        num_train_epochs=1,
        per_device_train_batch_size=4,
        learning_rate=8e-4,
        warmup_steps=10,
        use_cpu=True,
        bf16=has_bfloat16,
        model_init_kwargs={
            "dtype": "bfloat16" if has_bfloat16 else "float32",
            "attn_implementation": "eager",
            "use_kernels": False,
        },
        gradient_checkpointing=False,
        save_steps=100,
        save_total_limit=1,
    ),
)
trainer.train()
trainer.save_model()
# With this beside it, the model is given the framing that it was taught.
shutil.copy(arguments.out / "games/mirror/framing.toml", arguments.out)
