"""What the top rungs of several operators share. A teaching rung stands alone instead."""
