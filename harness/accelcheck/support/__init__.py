"""What every other package stands on: processes, tools, and the files that users write."""
