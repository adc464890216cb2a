"""Programs as they run: scopes, the interpreter and the executors."""
