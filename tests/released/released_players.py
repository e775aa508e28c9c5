"""A user's own players. Stored folders hold a digest of this source, so never edit it."""

import numpy as np

from coins_env import Intent, Orders, Policy

SEEN = []  # what `grudge` was shown


def grudge(seen):
    """Its next move is in its notes alone, so it plays otherwise if they are lost."""
    SEEN.append([seen["slot"], seen["beat"], seen["notes"], seen["them"]["score"]])
    anger = int(seen["notes"] or 0) + 1 + seen["them"]["thefts"]
    return {"intent": "take_mine" if anger % 3 else "take_theirs", "notes": str(anger)}


class SoreLoser(Policy):
    name = "sore-loser"

    def __call__(self, view):
        cross = (view.scores[:, 0] < view.scores[:, 1]) | (view.luck < 0.2)
        return Orders(np.where(cross, Intent.TAKE_ANY, Intent.TAKE_MINE))
