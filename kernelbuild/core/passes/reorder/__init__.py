"""The stage `reorder`: loops lose needless dependences, and take the order that suits memory."""
