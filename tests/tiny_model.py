"""A language model of a few thousand random weights, so that tests download nothing."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

CHAT = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def save_tiny_model(folder, seed=0, context=4096, chat_template=CHAT):
    """Each byte is a token."""
    alphabet = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    bytewise = Tokenizer(models.BPE({token: n for n, token in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<end>")
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": len(alphabet)}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 2}
    # Large weights make its choice depend on the whole prompt.
    config = LlamaConfig(**sizes, **layers, max_position_embeddings=context, initializer_range=0.7)
    model = LlamaForCausalLM(config)
    model.save_pretrained(folder)
    return model, tokenizer
