"""The only code that imports TensorFlow; import its modules only when they are needed."""
