"""From what a user calls a policy of the classic game to the policy itself."""

from dataclasses import replace

from coins_agents.learned import classic as learned
from coins_agents.learned.weights import shipped_file
from coins_agents.scripted.function import import_policy
from coins_agents.specs import NAMES as COINS_NAMES
from coins_agents.specs import parse_spec
from coins_env import CoinsError, classic
from coins_env.classic.policy import check_policy
from coins_env.support.errors import one_of

NAMES = (*classic.SCRIPTS, *learned.SHIPPED)


def load_classic_policy(spec: str | classic.Policy, size: int | None = 3) -> classic.Policy:
    """Return the policy for a spec, if it can play the classic game on a board of this size.

    A spec is a built-in name, `learned:FILE`, `sampled:FILE` or `py:module:name`. A `size` of
    None accepts a policy for any board.
    """
    return check_policy(_load(spec) if isinstance(spec, str) else spec, size)


def _load(spec: str) -> object:
    """Return what a spec names, which may yet turn out to be no classic policy."""
    kind, target = parse_spec(spec)
    if kind == "llm":
        raise CoinsError("A prompt plays Coins, and cannot play the classic game.")
    if kind == "py":
        return import_policy(target)
    if kind:
        return learned.load(target, sampled=kind == "sampled")
    if target in COINS_NAMES and target not in NAMES:
        raise CoinsError(f"{target!r} is a policy of Coins, and cannot play the classic game.")
    name = one_of("policy of the classic game", target, NAMES)
    if name in classic.SCRIPTS:
        return classic.SCRIPTS[name]
    return replace(learned.load(shipped_file(name), sampled=True), name=name)
