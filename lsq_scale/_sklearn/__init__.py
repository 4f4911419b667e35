"""What lies behind `lsq_scale.sklearn`: the base classes, and the translation of splitters."""
