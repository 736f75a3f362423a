"""The stage `linearise`: each kernel becomes the flat listing that renderers print."""
