"""The largest inputs accepted. Each is set above real use, and refused quickly when passed."""

MAX_CHARGE = 118
MAX_MASS_NUMBER = 320
MAX_MULTIPLICITY = 10_000
MAX_FILES = 200_000
MAX_FEATURES = 512
MAX_ANALYSED_EVENTS = 50_000_000
