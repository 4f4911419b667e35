"""Data with more columns than rows, by the n × n kernel of its rows."""
