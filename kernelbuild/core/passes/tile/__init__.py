"""The stage `tile`: register tiles, strips and prefetches for one instruction set."""
