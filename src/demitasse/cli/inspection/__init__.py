"""`demitasse inspect`."""
