"""One policy's character, found by experiments on it."""
