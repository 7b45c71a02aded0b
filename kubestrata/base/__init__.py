"""What every other package uses: errors, secrets, saved state, the channel to the CLI, and waiting."""
