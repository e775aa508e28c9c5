"""`hf:NAME` and `hf:FOLDER`: a model in this process, which chooses among the intents."""
