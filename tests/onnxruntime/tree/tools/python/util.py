def is_windows():
    return False
