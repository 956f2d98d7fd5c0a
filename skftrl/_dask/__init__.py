"""Training on Dask: the graphs, the shards and rounds in them, and the merge."""
