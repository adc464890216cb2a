"""The predictor, which ran inference models without an Executor."""
