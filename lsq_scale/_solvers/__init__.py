"""The methods. Each sees a factor or a dataset, and never an array library or a file."""
