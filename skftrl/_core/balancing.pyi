from numpy import ndarray

def balance(
    counts: ndarray, classes: ndarray, sample_weight: ndarray | None
) -> tuple[ndarray, ndarray]: ...
