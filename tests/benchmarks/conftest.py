import pytest


@pytest.fixture
def no_pages(monkeypatch):
    """Drawing a report takes longer than a small study does."""
    monkeypatch.setattr("coins_benchmarks.tournament.run.tournament_page", lambda *_: "")
    monkeypatch.setattr("coins_benchmarks.profile.run.profile_page", lambda *_: "")
