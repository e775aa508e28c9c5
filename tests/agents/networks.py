import numpy as np

from coins_agents.learned import Network
from coins_agents.learned.gru import GRU


def random_gru():
    """A network whose play turns mostly on its GRU's state."""
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    gru = GRU(normal(18, 4) / 4, 2 * normal(18, 6), normal(18), normal(18))
    head = np.hstack([np.zeros((5, 4), np.float32), normal(5, 6)])
    return Network([normal(4, 213), head], [normal(4), 0 * normal(5)], "tanh", "gru", gru=gru)
