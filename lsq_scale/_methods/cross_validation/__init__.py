"""Cross-validation from one factor for each fold."""
