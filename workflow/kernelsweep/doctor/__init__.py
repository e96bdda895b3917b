"""What `kernelsweep doctor` examines beyond what is installed."""
