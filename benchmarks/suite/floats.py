def point():
    return [0.5, 0.5, 0.5, 0.5, 0.5, 0.5]
