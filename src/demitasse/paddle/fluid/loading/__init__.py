"""Reading batches ahead of the steps that take them."""
