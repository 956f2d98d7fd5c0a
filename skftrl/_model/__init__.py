"""What a model is: its tables and their storage, its initial weights and its units."""
