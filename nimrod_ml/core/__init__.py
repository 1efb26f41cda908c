"""Small pieces that every stage shares: masses, kinematics, random draws, safe files."""
