"""The benchmarks of lsq_scale. docs/benchmarks.md says how to run them."""
