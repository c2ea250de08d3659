"""The predictor of remote embeddings, for distributed training. It needs no torch."""
