"""A run that buys nothing and does not finish costs the folder nothing."""

from pathlib import Path

import pytest

from coins_benchmarks import profile_policy, run_tournament, tournament_replay
from coins_env import CoinsError
from tests.agents.model_server import VALID, ModelServer
from tests.benchmarks.paid import SHORT, Model
from tests.benchmarks.test_upgrade import answer, unpack
from tests.released import scenes

pytestmark = pytest.mark.usefixtures("coins")


def files():
    return {file: file.read_bytes() for file in Path("t").glob("*.*") if file.stem != "replies"}


def study(prompt, episodes=1, **more):
    return run_tournament(
        [prompt], against=["greedy"], out="t", episodes=episodes, adjusted=False, **SHORT, **more
    )


def test_a_quote_and_a_failure_at_once_leave_the_results_as_they_were(capsys):
    study(Model().prompt())
    before, game = files(), tournament_replay("t", "neighbour", "greedy", 0)
    assert study(Model().prompt(), episodes=2, max_requests=0)["seeds"] == 1
    assert study(Model().prompt(temperature=1), max_requests=0) is None
    with pytest.raises(CoinsError, match="ZeroDivisionError"):
        study(Model(lambda user: 1 / 0).prompt(patience=0), episodes=2)
    assert capsys.readouterr().err.count("still those of the run before") == 3
    assert (files(), tournament_replay("t", "neighbour", "greedy", 0)) == (before, game)

    assert study(Model().prompt(temperature=1), max_requests=1) is None
    assert not Path("t/report.html").exists()  # it would be taken for the changed entrant's


def test_a_quote_leaves_a_profile_as_it_was():
    prompt, settings = Model(lambda user: VALID).prompt(), {"min_beats": 1, "max_beats": 1}
    profile_policy(prompt, out="t", episodes=1, **settings)
    before = files()
    profile_policy(prompt, out="t", episodes=2, max_requests=0, **settings)
    assert files() == before


def test_a_quote_for_a_repair_is_no_order_for_it(coins):
    unpack("half-paid")
    with ModelServer(answer) as server:
        command = (*scenes.HALF_PAID, "--episodes", 1, *server.flags())
        coins(*command)
        assert "to repair" in coins(*command, "--repair-outages", "--max-requests", 0).err
        assert (coins(*command).code, server.requests) == (0, [])
