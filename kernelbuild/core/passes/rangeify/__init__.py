"""The stage `rangeify`: whole-array statements are fused where that needs no assumption."""
