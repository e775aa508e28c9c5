"""The subcommands of `coins` that judge policies."""
