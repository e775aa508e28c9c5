import pytest

from coins_agents.llm import client


@pytest.fixture
def short_pauses(monkeypatch):
    """Back-off as in earnest, but a thousand times as fast."""
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.0005)
    monkeypatch.setattr(client, "QUOTA_PAUSE", 0.001)
