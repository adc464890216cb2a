"""Caffe's commands. Each has a `main(argv)` that returns its exit status."""
