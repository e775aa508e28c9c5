"""Judging policies: tournaments, profiles, and whether a config is a dilemma at all."""

from coins_benchmarks.analysis.figures import Dilemma, League, Profile, Summary
from coins_benchmarks.forks.review import Review
from coins_benchmarks.statistics.intervals import Estimate
from coins_benchmarks.workflows.decisions import decisions
from coins_benchmarks.workflows.dilemma import check_dilemma
from coins_benchmarks.workflows.league import run_league
from coins_benchmarks.workflows.profile import profile_policy
from coins_benchmarks.workflows.review import review_replay
from coins_benchmarks.workflows.studies import tournament_replay, tournament_transcript
from coins_benchmarks.workflows.tournament import run_tournament

__all__ = [
    "Dilemma",
    "Estimate",
    "League",
    "Profile",
    "Review",
    "Summary",
    "check_dilemma",
    "decisions",
    "profile_policy",
    "review_replay",
    "run_league",
    "run_tournament",
    "tournament_replay",
    "tournament_transcript",
]
