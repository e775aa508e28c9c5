"""Judging policies: tournaments, character sheets, and whether a config is a dilemma at all."""

from coins_benchmarks.dilemma import check_dilemma
from coins_benchmarks.folder import tournament_replay
from coins_benchmarks.profile import profile_policy
from coins_benchmarks.tournament import run_tournament

__all__ = ["check_dilemma", "profile_policy", "run_tournament", "tournament_replay"]
