"""The whole verdict on a GPU, from one command."""
