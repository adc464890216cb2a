"""`demitasse train`."""
