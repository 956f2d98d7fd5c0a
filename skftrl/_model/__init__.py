"""What a model is: its terms, the tables that hold them, and its predictions."""
