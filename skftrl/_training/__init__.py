"""How a model learns: `learner.py` holds it, and `fit.py` and `online.py` train it."""
