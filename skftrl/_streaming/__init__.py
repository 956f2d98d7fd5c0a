"""Learning from an iterable of batches: the loop, its checkpoints and a pipeline's steps."""
