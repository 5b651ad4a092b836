"""From the steps of a plan to training rows, their lengths, and batches for a PyTorch loop."""
