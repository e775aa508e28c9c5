"""What forks tell of finished games: scores without the luck, reviews, and exploits."""
