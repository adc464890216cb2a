"""The v2 API of PaddlePaddle 0.11."""
