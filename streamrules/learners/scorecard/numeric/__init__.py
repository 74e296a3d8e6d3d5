"""What only a numeric target needs: its units and its prediction intervals."""
