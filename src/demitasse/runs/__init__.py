"""A run of `demitasse train`: its net, recipe and preprocessing, and the folder that keeps them."""
