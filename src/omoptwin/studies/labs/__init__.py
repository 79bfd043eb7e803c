"""Lab series under drug exposure: a conditional WGAN (Yahi and Tatonetti, 2020)."""
