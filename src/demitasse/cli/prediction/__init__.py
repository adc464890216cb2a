"""`demitasse predict`. docs/predicting.md describes it."""
