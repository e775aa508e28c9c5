"""Loading any policy, a prompt included, from what a user calls it."""

from typing import Unpack

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_agents.llm.options import ModelKeywords
from coins_agents.llm.providers.provider import ModelFunction
from coins_agents.llm.text.strategy import read_strategy
from coins_agents.specs import PolicyLike, load_without_model, parse_spec
from coins_env import Policy
from coins_env.support.files import AnyPath


def load_policy(
    spec: PolicyLike,
    *,
    model: str | ModelFunction | None = None,
    transcript: AnyPath | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Policy:
    """Return the policy for a spec, a function of the JSON observation, or an SB3 model.

    A spec is a built-in name, `llm:FILE`, `learned:FILE`, `sampled:FILE`, `talker:FILE` or
    `py:module:name`. Only `llm:` uses the rest. `model` is a name such as `openai:NAME`, or a
    function from the system and user texts to the reply. The further options are the fields of
    `llm.ModelOptions`. For a file with a built-in strategy's name, write `llm:./sheriff`.

    `identity` names a function's behaviour, as `Policy.identity` does, or a model function's.
    Without one, a model function's stored replies are lost with the process. A call of it that
    times out is abandoned, and may still be running.

    A weights `FILE` is an `.npz`, a shipped agent's name, or a zip from SB3's `model.save`. A zip
    needs torch, and must hold an `MlpPolicy` of PPO, A2C or DQN. No pickle in it is run. DQN has no
    distribution, so `sampled:` refuses it.

    A live SB3 model is copied, and plays its best intent:

    - Another architecture is asked a room at a time, which is slow. `RecurrentPPO` works too.
    - A zip lacks the statistics of `VecNormalize`. Pass the live model, or `PPO.load(file,
      env=VecNormalize.load(statistics, env))`.
    - `MaskablePPO` is refused, and so is a model whose observations a wrapper altered. Write a
      `Policy` that applies your mask or change to `view.flat()`.

    Altered observations are noticed from the last ones that the model saw. `load(file, env=…)`
    discards those, so a model that you load with a bare environment may go unnoticed.
    """
    function = model if callable(model) else None
    options = ModelOptions.parse({"model": None if function else model, **model_options})
    if isinstance(spec, str) and parse_spec(spec).kind == "llm":
        name, strategy = read_strategy(parse_spec(spec).target)
        return PromptPolicy(strategy, options, name=name, function=function, transcript=transcript)
    return load_without_model(spec, options.identity)
