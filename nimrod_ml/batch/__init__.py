"""Job files for HTCondor and Slurm."""
