"""PaddlePaddle, on our engine. Under `demitasse run`, scripts import it as `paddle`."""
