"""How an OnlinePipeline trains, copies and serves its steps."""
