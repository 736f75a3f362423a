"""Facts about IR: value ranges, aliasing, dependences and cost."""
