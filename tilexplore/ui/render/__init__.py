"""The notebook widget, the offline page and the still. They know scenes and nothing else."""
