"""What every other package stands on: errors, processes, tools, and the files that users write."""
