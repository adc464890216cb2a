"""The layers. Each is a function that makes a Node, beside the one that computes it."""
