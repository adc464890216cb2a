"""What all optimizers share, in programs and in dygraph mode."""
