from tests.agents.hosting.harness import host  # noqa: F401
