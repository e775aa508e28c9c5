"""Keeps the whole suite on this machine's loopback, and off its screen."""

import os

PREFIXES = (
    "ANTHROPIC_",
    "GEMINI_",
    "OPENROUTER_",
    "AWS_",
    "BEDROCK_",
    "COGAME_",
    "COWORLD_",
    "OPENAI_",
    "PLAYER_",
    "RAY_",
)
for name in [name for name in os.environ if name.startswith(PREFIXES)]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL_BEDROCK_RUNTIME="http://127.0.0.1:9",
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
    RAY_USAGE_STATS_ENABLED="0",
    SDL_VIDEODRIVER="dummy",
    OMP_NUM_THREADS="1",
)

import contextlib  # noqa: E402
import io  # noqa: E402
from types import SimpleNamespace  # noqa: E402

import pytest  # noqa: E402

from coins_agents.llm.providers.rate_limit import Clock, using_clock  # noqa: E402
from coins_env import cli  # noqa: E402


class SkippingClock(Clock):
    """Time runs as usual, but a pause is skipped and not slept through."""

    skipped = 0.0

    def now(self):
        return super().now() + self.skipped

    def sleep(self, seconds):
        self.skipped += seconds


@pytest.fixture
def short_pauses():
    """Prompts that are loaded in the test wait out failures and rate limits in no time."""
    with using_clock(clock := SkippingClock()):
        yield clock


@pytest.fixture
def coins(tmp_path, monkeypatch):
    """Runs the `coins` command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        out, err, code = io.StringIO(), io.StringIO(), 0
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                cli.run(lambda: cli.build_app()([str(a) for a in arguments], prog_name="coins"))
            except SystemExit as stop:
                code = stop.code
        return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())

    return run
