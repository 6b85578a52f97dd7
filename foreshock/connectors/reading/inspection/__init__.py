"""What `foreshock inspect` guesses and measures. A job never guesses."""
