"""The stage `fuse`: loops are merged or parted, and their temporaries shrink."""
