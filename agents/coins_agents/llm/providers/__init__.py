"""One request to one service, with its errors and rate limits."""
