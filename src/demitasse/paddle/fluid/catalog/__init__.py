"""The layers, by family. Each layer function stands beside the lowerings of the operators that it adds."""
