"""The stage `loops`: whole-array statements and reductions become loops."""
