"""The stage `simplify`: whole-array statements are simplified and fused under their guards."""
