"""What every layer uses: errors, statuses, text, files and caches."""
