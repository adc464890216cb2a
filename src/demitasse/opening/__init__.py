"""Models of any format as native Modules. `demitasse.open_model` is the way in."""
