def fit_near(*a):
    return None
