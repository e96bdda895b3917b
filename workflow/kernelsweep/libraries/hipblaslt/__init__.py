"""hipBLASLt, through hip-python's binding."""
