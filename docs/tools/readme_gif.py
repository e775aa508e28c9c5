"""Make the README's picture: python -m docs.tools.readme_gif"""

from pathlib import Path

from coins_agents import play
from coins_env.drawing.gif import write_gif


def tempted(observation):
    """Steal for three beats, and then ask for peace."""
    if observation["beat"] in (3, 4, 5):
        return {"intent": "take_any", "say": "Surely it won't miss a few."}
    if observation["them"]["thefts"]:
        return {"intent": "take_mine", "say": "Point taken. Truce?"}
    return {"intent": "take_mine", "say": "Copper for me, cobalt for you."}


replay = play(tempted, "reciprocator", seed=31)
write_gif(replay, Path(__file__).parents[1] / "images" / "game.gif")
