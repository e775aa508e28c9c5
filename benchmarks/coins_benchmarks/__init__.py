"""Judging policies: tournaments, character sheets, and whether a config is a dilemma at all."""

from coins_benchmarks.dilemma import check_dilemma
from coins_benchmarks.forks.replays import review_replay
from coins_benchmarks.forks.review import Review
from coins_benchmarks.profile.run import profile_policy
from coins_benchmarks.statistics.figures import Dilemma, Profile, Summary
from coins_benchmarks.statistics.intervals import Estimate
from coins_benchmarks.tournament.folder import tournament_replay, tournament_transcript
from coins_benchmarks.tournament.run import run_tournament

__all__ = [
    "Dilemma",
    "Estimate",
    "Profile",
    "Review",
    "Summary",
    "check_dilemma",
    "profile_policy",
    "review_replay",
    "run_tournament",
    "tournament_replay",
    "tournament_transcript",
]
