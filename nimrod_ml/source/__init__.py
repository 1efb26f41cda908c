"""Moving-source fits, quasi-projectile selection and calorimetry."""
