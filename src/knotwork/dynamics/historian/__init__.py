"""What a plant historian's data need around the race: gaps, pace, tags, spikes, feedback and drift."""
