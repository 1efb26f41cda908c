"""What is measured: event quantities, fragment signals and temperatures."""
