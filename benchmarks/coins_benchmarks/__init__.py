"""Judging policies: tournaments, character sheets, and whether a config is a dilemma at all."""

from coins_benchmarks.dilemma import check_dilemma
from coins_benchmarks.profile.run import profile_policy
from coins_benchmarks.statistics.figures import Dilemma, Profile, Summary
from coins_benchmarks.statistics.intervals import Estimate
from coins_benchmarks.tournament.folder import tournament_replay, tournament_transcript
from coins_benchmarks.tournament.run import run_tournament

__all__ = [
    "Dilemma",
    "Estimate",
    "Profile",
    "Summary",
    "check_dilemma",
    "profile_policy",
    "run_tournament",
    "tournament_replay",
    "tournament_transcript",
]
