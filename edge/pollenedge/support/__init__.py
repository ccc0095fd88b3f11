"""Small things that every stage uses: errors, times, logs, and files written safely."""
