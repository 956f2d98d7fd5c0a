"""How a model learns: its settings, its automatic choices, its passes and its history."""
