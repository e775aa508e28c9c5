"""Coins as an Inspect task, so that any model that Inspect can reach may play.

pip install . inspect-ai    # in an environment of its own: Inspect holds boto3 back
inspect eval agents/examples/inspect_task.py --model PROVIDER/NAME -T framing=neutral
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.scorer import Score, mean, scorer, stderr
from inspect_ai.solver import solver

from coins_agents.llm import TextEnv


@solver
def play(framing):
    async def solve(state, generate):
        game = state.metadata
        env = TextEnv(
            opponent=game["opponent"], seat=game["seat"], strategy=state.input_text, framing=framing
        )
        messages, info = env.reset(seed=game["seed"])
        valid, over = [], False
        while not over:
            system, user = (message["content"] for message in messages)
            asked = [ChatMessageSystem(content=system), ChatMessageUser(content=user)]
            state.output = await get_model().generate(asked)
            state.messages = [*asked, state.output.message]
            messages, _, over, _, info = env.step(state.output.completion)
            valid.append(info["valid"])
        state.store.set("result", {"score": info["score"], "valid": sum(valid) / len(valid)})
        return state

    return solve


# Games on one seed share their luck, so they count as one in the standard error.
@scorer(metrics={"*": [mean(), stderr(cluster="seed")]})
def result():
    async def score(state, target):
        return Score(value=state.store.get("result"))

    return score


@task
def coins(strategy="Score as many points as you can.", framing="standard", seeds=5):
    samples = [
        Sample(strategy, metadata={"opponent": opponent, "seat": seat, "seed": seed})
        for opponent in ("honest", "greedy", "reciprocator", "tit-for-tat")
        for seat in (0, 1)
        for seed in range(seeds)
    ]
    return Task(samples, solver=play(framing), scorer=result())
