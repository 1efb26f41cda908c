"""The classical fragment observables."""
