"""Thermometers, the caloric curve and the heat capacity."""
