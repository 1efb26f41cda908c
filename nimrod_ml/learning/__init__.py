"""The fit stage: matching the simulator to the data, and training the assignment on it."""
