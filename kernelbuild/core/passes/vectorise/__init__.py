"""The stage `vectorise`: loops run on vectors, and those that cannot are tuned as scalar code."""
