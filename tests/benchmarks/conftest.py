import pytest

from coins_benchmarks.analysis.adjustment import AdjustedStudy


@pytest.fixture
def no_pages(monkeypatch):
    """Adjusting scores and drawing a report take longer than a small study does."""
    monkeypatch.setattr("coins_benchmarks.workflows.tournament.tournament_page", lambda *_: "")
    monkeypatch.setattr("coins_benchmarks.workflows.profile.profile_page", lambda *_: "")
    for module in ("tournament", "profile"):
        monkeypatch.setattr(
            f"coins_benchmarks.workflows.{module}.adjust_study", lambda *_: AdjustedStudy()
        )
