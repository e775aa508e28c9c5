import pytest

from coins_training import comparison, curves


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than a tiny run does."""
    monkeypatch.setattr(curves, "draw", lambda *_: None)
    monkeypatch.setattr(comparison, "draw_curves", lambda *_: None)
    monkeypatch.setattr(comparison, "draw_cross_play", lambda *_: None)
