"""Short games for the tests of prompts."""

from coins_agents import load_policy, play
from coins_env import BatchEnv


def beats(count):
    return {"min_beats": count, "max_beats": count}


def view_of(rooms, **settings):
    """Seat 0's first view of the games on seeds 0, 1, 2 and so on."""
    batch = BatchEnv(rooms, **settings)
    batch.reset(seed=0)
    return batch.view(0)


def orders_of(replay, seat=0):
    return [event for event in replay["events"] if event["k"] == "order" and event["seat"] == seat]


def failures_of(order):
    return [attempt["failure"] for attempt in order["attempts"]]


def play_prompt(count=1, **options):
    """The replay of a prompt's game against greedy."""
    return play(load_policy("llm:neighbour", **options), "greedy", seed=7, **beats(count))
