import pytest

from coins_benchmarks.forks.judging import Judgement


@pytest.fixture
def no_pages(monkeypatch):
    """Adjusting scores and drawing a report take longer than a small study does."""
    monkeypatch.setattr("coins_benchmarks.tournament.run.tournament_page", lambda *_: "")
    monkeypatch.setattr("coins_benchmarks.profile.run.profile_page", lambda *_: "")
    for module in ("tournament", "profile"):
        monkeypatch.setattr(f"coins_benchmarks.{module}.run.judge_study", lambda *_: Judgement())
