"""rocBLAS, through ctypes: hip-python has no binding for it."""
