"""Judging policies: tournaments, character sheets, and whether a config is a dilemma at all."""

from coins_benchmarks.dilemma import check_dilemma
from coins_benchmarks.profile.run import profile_policy
from coins_benchmarks.tournament.folder import tournament_replay
from coins_benchmarks.tournament.run import run_tournament

__all__ = ["check_dilemma", "profile_policy", "run_tournament", "tournament_replay"]
