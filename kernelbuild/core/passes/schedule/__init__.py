"""The stage `schedule`: cache blocks and threads, which hold for every instruction set."""
