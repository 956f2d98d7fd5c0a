"""The terms of a model, each with one forward step and one update. `model.pxd` lists them."""
