"""The methods that read the data, as often as their digits need."""
