"""What hosts were found to be, what they are to be, and what stands in the way."""
