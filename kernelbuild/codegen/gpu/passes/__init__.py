"""The passes that a target with a grid brings to the pipeline."""
