"""What a study is to play, what that will cost, and the one runner that plays it."""
